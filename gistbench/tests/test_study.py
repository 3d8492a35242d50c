"""`gistbench study`."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gistbench.run.study_file import read_study_file
from gistbench.tests.command_reference import ROOT
from gistbench.tests.standin import StandIn, write_log
from gistbench.tests.stores import predict, query

STUDY = """
results_db = "study.db"
seeds = [1, 2]

[run]
num_users = 3
holdout = 0.2
{run}

[judge]
model = "judge"
base_url = "{first}"
api_key_env = "FIRST_KEY"

[[datasets]]
path = "small.csv"

[[datasets]]
path = "large.csv"
object_name = "clip"

[[models]]
model = "strong"
label = "Strong 32B"
base_url = "{first}"
api_key_env = "FIRST_KEY"
extra_body = {{ top_k = 1 }}

[[models]]
model = "middling"
base_url = "{second}"
api_key_env = "SECOND_KEY"
temperature = 0.6

[[models]]
model = "weak"
base_url = "{second}"
{weak}
"""


@pytest.fixture
def second():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def study(server, second, monkeypatch):
    """Write the study in a folder of its own, and return its path."""
    Path("paper").mkdir()
    write_log("paper/small.csv", users=4)
    write_log("paper/large.csv", users=6)
    for name in ("FIRST_KEY", "SECOND_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, f"secret-{name.lower()}")

    def write(run="", weak="", edit=("", "")):
        text = STUDY.format(first=server.url, second=second.url, run=run, weak=weak)
        Path("paper/study.toml").write_text(text.replace(*edit))
        return "paper/study.toml"

    return write


def figures(cli, store):
    boards = json.loads(cli("score", "--results-db", store, "--json").stdout)["boards"]
    keys = ("score", "ig_recall", "is", "taste_auc", "lift", "users")
    return {
        (board["signature"], model["model"]): [model[key] for key in keys]
        for board in boards
        for model in board["models"]
    }


def test_a_study_gives_the_scores_of_separate_commands_and_pays_once(cli, study, server, second):
    cli("study", study())
    paid = len(server.calls) + len(second.calls)
    assert query("SELECT SUM(calls) FROM spending", store="paper/study.db") == [(paid,)]
    cli("study", study())
    assert len(server.calls) + len(second.calls) == paid

    shared = ("-n", 3, "--holdout", 0.2, "--judge", "judge", "--judge-base-url", server.url)
    for data in (["paper/small.csv"], ["paper/large.csv", "--object-name", "clip"]):
        for seed in (1, 2):
            for url, *model in (
                (server.url, "strong", "--label", "Strong 32B", "--extra-body", '{"top_k": 1}'),
                (second.url, "middling", "--temperature", 0.6),
                (second.url, "weak"),
            ):
                one = ("-d", *data, "--seed", seed, "--base-url", url, "-m", *model)
                cli("run", *one, *shared, "--results-db", "separate.db")
    found = figures(cli, "paper/study.db")
    assert len(found) == 12
    assert found == figures(cli, "separate.db")


def test_each_key_reaches_only_its_own_endpoint_and_no_file(cli, study, server, second):
    cli("study", study())
    sent = {
        (name, call.model, call.headers.get("Authorization"))
        for name, standin in (("first", server), ("second", second))
        for call in standin.calls
    }
    assert sent == {
        ("first", "judge", "Bearer secret-first_key"),
        ("first", "strong", "Bearer secret-first_key"),
        ("second", "middling", "Bearer secret-second_key"),
        ("second", "weak", None),
    }
    assert not any(b"secret-" in path.read_bytes() for path in Path("paper").iterdir())


def test_endpoints_work_at_the_same_time_each_within_its_own_limit(cli, study, server, second):
    async def wait_for_the_other(call):
        while call.stage == "extract" and (not second.calls or server.most_in_flight < 2):
            await asyncio.sleep(0.01)

    async def take_a_while(call):
        while not server.stages("extract"):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.005)

    server.behave, second.behave = wait_for_the_other, take_a_while
    cli("study", study(run="timeout = 20\nretries = 0", weak="concurrency = 1"))
    assert second.most_in_flight == 1 < server.most_in_flight


def test_a_killed_study_resumes_without_paying_again(cli, study, server, second):
    async def hang_half_way(call):
        if len(server.calls) > unbroken // 2:
            hung.append(call)
            await asyncio.sleep(600)

    hung = []
    shutil.copytree("paper", "whole")
    shutil.copy(study(), "whole")
    cli("study", "whole/study.toml")
    unbroken = len(server.calls) + len(second.calls)
    server.calls.clear()
    second.calls.clear()

    server.behave = hang_half_way
    process = subprocess.Popen([sys.executable, "-m", "gistbench", "study", study()])
    try:
        while not hung:
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(1)  # for the replies already sent to be kept
    finally:
        process.kill()
        process.wait()
    server.behave = lambda call: None
    cli("study", study())
    assert len(server.calls) + len(second.calls) - len(hung) == unbroken
    assert figures(cli, "paper/study.db") == figures(cli, "whole/study.db")


def test_one_estimate_and_one_budget(cli, study, server, second):
    path = study(run='price = "1000,1000"')
    shown = cli("study", path, "--dry-run").stdout
    assert "Estimate for 16 users on 4 boards" in shown  # the two tests take different users
    assert not server.calls
    assert not Path("paper/study.db").exists()
    cli("study", path)
    [(whole,)] = query("SELECT SUM(dollars) FROM spending", store="paper/study.db")
    for file in Path("paper").glob("study.db*"):
        file.unlink()
    assert "--max-cost" in cli("study", path, "--max-cost", 0.7 * whole, exit_code=3).stderr
    [(spent, runs)] = query(
        "SELECT SUM(dollars), COUNT(DISTINCT run_id) FROM spending", store="paper/study.db"
    )
    assert 0.5 * whole < spent < 0.8 * whole
    assert runs > 1


def test_an_estimate_says_where_a_missing_price_goes(cli, study):
    advice = 'price = "IN,OUT"'
    assert advice in cli("study", study(), "--dry-run").stderr
    assert advice not in cli("study", study(run='price = "1,2"'), "--dry-run").stderr


def test_precision_works_across_endpoints(cli, study):
    write_log("paper/large.csv", users=40)
    edit = ("num_users = 3\nholdout = 0.2", "precision = 0.3\npool_size = 60")
    assert "Precision 0.3 reached after 30 users" in cli("study", study(edit=edit)).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"weak": "temprature = 1"},
            "[[models]] number 3: there is no option 'temprature'. Did you mean 'temperature'?",
        ),
        ({"edit": ("seeds", "seds")}, "no key 'seds' at the top of a study. Did you mean 'seeds'?"),
        (
            {"weak": "chunk_size = 1.5"},
            "[[models]] number 3: chunk_size: 1.5 should be a valid integer",
        ),
        ({"weak": "holdout = 0.5"}, "holdout does not apply here. It belongs in [run]"),
        ({"weak": 'api_key = "sk-1"'}, "holds no key"),
        ({"weak": 'api_key_env = "sk-123456789"'}, "takes a variable's name"),
        ({"weak": 'api_key_env = "THIRD_KEY"'}, "THIRD_KEY is not set"),
        ({"run": "fresh = true"}, "would pay again"),
        ({"run": "no_taxonomy = 1"}, "no_taxonomy: 1 should be a valid boolean"),
        ({"run": "oops"}, "not valid TOML: "),
        ({"edit": ("large.csv", "larg.csv")}, "[[datasets]] number 2: There is no file"),
        ({"edit": ("large.csv", "small.csv")}, "has the same name as"),
        ({"edit": ('model = "judge"', "")}, "[judge]: model: this must be given"),
        ({"edit": ("[1, 2]", "[1, 1]")}, "distinct whole numbers"),
    ],
)
def test_a_mistake_is_named_with_its_place_before_any_call(
    cli, study, server, second, changes, message
):
    shown = cli("study", study(**changes), exit_code=2).stderr
    assert message in shown
    assert "sk-1" not in shown
    assert not server.calls + second.calls
    assert not Path("paper/study.db").exists()


def test_a_store_prints_the_study_that_makes_it_again(cli, study, server, second):
    Path("paper/mine.txt").write_text('Say "what" they like.\n{rule}\n')
    cli(
        "study",
        study(run="threshold = { min_explicit = 1 }", weak='prompt = "mine.txt"\nrepeats = 2'),
    )
    printed = cli("study", "--from-store", "paper/study.db").stdout
    assert 'api_key_env = "SECOND_KEY"' in printed
    assert "secret" not in printed
    Path("again.toml").write_text(printed.replace("paper/study.db", "again.db"))
    cli("study", "again.toml")
    assert figures(cli, "again.db") == figures(cli, "paper/study.db")


def test_so_does_a_store_of_separate_commands(cli, run, server):
    run("-m", "strong", "-m", "weak", "--judge", "judge", "-n", 3)
    run(*predict({"u0": {"Chess videos": ["chess-0-0"]}}), "-n", 3)
    Path("again.toml").write_text(cli("study", "--from-store", "r.db").stdout)
    server.calls.clear()
    before = figures(cli, "r.db")
    cli("study", "again.toml")
    assert (figures(cli, "r.db"), server.stages("extract")) == (before, [])
    assert len(before) == 3


def study_again(cli):
    """Run the study that the store prints, into `again.db`, and return its text."""
    printed = cli("study", "--from-store", "r.db").stdout
    Path("again.toml").write_text(printed.replace("r.db", "again.db"))
    cli("study", "again.toml")
    assert figures(cli, "again.db") == figures(cli, "r.db")
    return printed


@pytest.mark.parametrize(
    ("options", "line", "profiling"),
    [
        (("--only", "taste"), 'only = "taste"', {"taste"}),
        (("--only", "evidence"), 'only = "evidence"', {"extract"}),
        (("--holdout", 0), "holdout = 0\n", {"extract"}),
        (("--taste-prompt", "mine.txt"), "Likes, please.", {"extract", "taste"}),
    ],
)
def test_a_stores_study_makes_the_same_tests(cli, run, server, options, line, profiling):
    Path("mine.txt").write_text("Likes, please.")
    write_log(users=6)
    run("-m", "strong", "--judge", "judge", "--pool-size", 40, *options)
    server.calls.clear()
    printed = study_again(cli)
    assert line in printed
    assert "adds the rest" not in printed
    assert {call.stage for call in server.calls if call.model == "strong"} == profiling


@pytest.mark.parametrize("given", [(), ("--holdout", 0.35)])
def test_a_stores_study_says_what_predictions_saw_only_if_their_run_did(cli, run, scores, given):
    write_log(users=5)
    run(*predict({"u0": {"Chess videos": []}}), "--judge", "judge", "--pool-size", 40, *given)
    run("-m", "strong", "--pool-size", 40, *(() if given else ("--holdout", 0.35)))
    assert ("holdout" in study_again(cli)) is bool(given)
    assert scores("again.db")["mine"]["lift_users"] == (5 if given else 0)


def test_one_word_for_what_predictions_saw_does_not_speak_for_others(cli, run):
    profiles = {"u0": {"Chess videos": []}}
    run(*predict(profiles, "sure"), "--judge", "judge", "--holdout", 0.35)
    run(*predict(profiles, "unsure"))
    printed = cli("study", "--from-store", "r.db").stdout
    assert "holdout =" not in printed
    assert "only some predictions were run with --holdout" in printed


def test_a_study_of_taste_alone_takes_a_prompt_and_ends_with_lift(cli, study, server, second):
    def fails_relevance(call):
        return '{"items": []}' if call.stage == "relevance" else None

    server.behave = fails_relevance
    Path("paper/mine.txt").write_text("Likes, please.")
    edit = ("num_users = 3", 'only = "taste"')
    result = cli("study", study(weak='taste_prompt = "mine.txt"', edit=edit))
    assert "Mean lift by dataset" in result.stdout
    assert "relevance questions" not in result.stderr
    prompted = {call.model for call in second.calls if "Likes, please." in call.key}
    assert (prompted, second.stages("extract")) == ({"weak"}, [])


def test_the_key_free_example_runs(cli):
    shutil.copy(ROOT / "examples/key-free.toml", ".")
    cli("study", "key-free.toml")
    found = figures(cli, "key-free.db")
    assert len(found) == 12
    assert all(score > 0 for score, *_ in found.values())


def test_the_example_in_the_papers_shape_is_valid(cli):
    text = (ROOT / "examples/paper-shape.toml").read_text()
    assert read_study_file(ROOT / "examples/paper-shape.toml").seeds == [1, 2, 3]
    for users, name in enumerate(
        ["synthetic", "kuairec", "mind", "amazon_digital_music", "goodreads"], 2
    ):
        write_log(f"{name}.csv", users)
        text = text.replace(f'"{name}.parquet"', f'"{name}.csv"').replace(
            f'"{name}"', f'"{name}.csv"'
        )
    Path("paper.toml").write_text(text)
    assert "on 15 boards" in cli("study", "paper.toml", "--dry-run").stdout


def test_a_dataset_with_its_own_taxonomy_stays_in_the_one_table(cli, study):
    Path("paper/t.csv").write_text("category_id,category_name\n1,Games\n2,Sports\n3,Arts\n")
    shown = cli("study", study(edit=('object_name = "clip"', 'taxonomy = "t.csv"'))).stdout
    assert "Strong 32B" in shown
    summary = json.loads(
        cli("score", "--results-db", "paper/study.db", "--summary", "--json").stdout
    )
    assert [list(model["datasets"]) for model in summary["models"]] == [["small", "large"]] * 3
    assert "+default@" in summary["signature"]


def test_a_judge_that_fails_the_exam_stops_the_study_before_the_first_extraction(
    cli, study, server
):
    def pick_everything(call):
        if call.stage == "relevance":
            return json.dumps({"items": list(range(len(call.items)))})
        return None

    server.behave = pick_everything
    shown = cli("study", study(edit=("[1, 2]", "[1]")), exit_code=1).stderr
    assert "judge failed the exam's relevance questions" in shown
    assert "skip_exam" in shown
    assert len(server.calls) == 9
    cli("study", study(edit=("[judge]", "[judge]\nskip_exam = true")))
    assert server.stages("extract")


def test_a_stores_study_has_the_users_of_its_largest_run(run, cli):
    run("-m", "strong", "--judge", "judge", "-n", 3)
    run("-m", "weak", "-n", 1)
    assert "num_users = 3" in cli("study", "--from-store", "r.db").stdout


def test_a_stores_study_says_when_it_would_add_users(run, cli):
    Path("users.txt").write_text("u1\n")
    run("-m", "strong", "--judge", "judge", "--users", "users.txt")
    assert "has 1 of the 4 users of log" in cli("study", "--from-store", "r.db").stdout
    run("-m", "strong")
    assert "adds the rest" not in cli("study", "--from-store", "r.db").stdout


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["films-books/films", "films-books/books"], 'films-books/{dataset}.jsonl"'),
        (["first", "second"], "after their datasets"),
    ],
)
def test_a_stores_study_gives_no_dataset_anothers_predictions(cli, server, files, expected):
    fixed = ("--judge", "judge", "--base-url", server.url, "--results-db", "r.db", "-n", 1)
    for users, dataset, file in zip((1, 2), ("films", "books"), files, strict=True):
        path = Path(f"{file}.jsonl")
        path.parent.mkdir(exist_ok=True)
        path.write_text('{"user_id": "u0", "interests": []}')
        log = write_log(f"{dataset}.csv", users)
        cli("run", "-d", log, "-m", "mine", "--predictions", path, *fixed)
    assert expected in cli("study", "--from-store", "r.db").stdout
