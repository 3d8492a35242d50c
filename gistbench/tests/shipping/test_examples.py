"""The programs in examples/ run with the real libraries, on a stand-in or a tiny random model."""

import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gistbench import TasteTest, load_results
from gistbench.tests.command_reference import ROOT
from gistbench.tests.standin import answer, completion


@pytest.fixture
def example(gistbench, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_gepa_finds_the_prompt_that_the_stand_in_answers_best(example, cli, server, log):
    pytest.importorskip("gepa")
    rewrites = iter(["No history here.", "{items}\nThink hard."])

    def behave(call):
        if call.model == "reflector":
            return f"```\n{next(rewrites, '{items}')}\n```"
        if call.model != "judge":
            call.stage, call.body["model"] = "taste", "strong" if "hard" in call.work else "weak"
            return completion(call, answer(call), model="tuned")
        return None

    server.behave = behave
    Path("taste.txt").write_text(cli("prompt", "--taste").stdout)
    models = ("--model", "small", "--reflector", "reflector", "--judge", "judge")
    printed = example("tune_prompt.py", log, "taste.txt", *models, "--calls", 80)
    assert Path("tuned.txt").read_text() == "{items}\nThink hard."
    tuned_on = {call.items[0][0].partition("-")[0] for call in server.stages("taste")}
    assert tuned_on.isdisjoint(Path("test-users.txt").read_text().split())
    for line in printed.splitlines()[-3:]:
        cli(*shlex.split(line)[1:])
    assert load_results("check.db").compare("tuned", "small")["users"][0] == 10


@pytest.mark.local
def test_grpo_trains_on_the_reward(example, log, monkeypatch):
    pytest.importorskip("trl")
    from gistbench.tests.local.tiny import save_model

    save_model("base")
    graded, grade_all = [], TasteTest.grade_all
    monkeypatch.setattr(TasteTest, "grade_all", lambda *a: graded.append(a[1]) or grade_all(*a))
    small = ("--max-history", 2, "--max-tokens", 4, "--steps", 2, "--judge", "builtin:lexical")
    example("train_grpo.py", log, "--model", "base", "-o", "tuned", *small)
    assert [len(users) for users in graded] == [4, 4]
    assert Path("tuned/model.safetensors").exists()


def test_an_inspect_log_has_the_runs_lift(taste, server, log):
    if not (inspect := os.environ.get("GISTBENCH_INSPECT")):
        pytest.skip("no GISTBENCH_INSPECT, the path of `inspect` in an environment of its own")
    taste("-m", "strong", "--judge", "builtin:lexical")

    def behave(call):
        call.stage = "taste"
        reply = completion(call, answer(call), id="1", created=1, object="chat.completion")
        reply["choices"][0]["index"] = 0
        return reply | {"usage": reply["usage"] | {"total_tokens": 0}}

    server.behave = behave
    task = os.path.relpath(ROOT / "examples" / "inspect_task.py")
    command = [
        inspect,
        "eval",
        task,
        "--model",
        "openai-api/standin/strong",
        "--log-format",
        "json",
    ]
    command += ["-T", f"log={log.absolute()}", "-T", "judge=builtin:lexical", "--log-dir", "logs"]
    endpoint = {"STANDIN_BASE_URL": server.url, "STANDIN_API_KEY": "none"}
    subprocess.run(command, env=os.environ | endpoint, check=True)

    [logged] = (json.loads(path.read_text()) for path in Path("logs").glob("*taste*.json"))
    lifts = load_results("results.db").users().set_index("user_id")["lift"]
    expected = lifts[[sample["id"] for sample in logged["samples"]]]
    assert len(expected) == 10
    mean = logged["results"]["scores"][0]["metrics"]["mean"]["value"]
    assert mean == pytest.approx(expected.mean())
