"""`-m local:` and `gistbench train`, on tiny random models."""

import json
import shutil
from pathlib import Path

import pytest

from gistbench.local.checkpoint import Checkpoint
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.local.tiny import TEMPLATE, chat, generate, save_model, torch

# isort: split
from safetensors.torch import load_file

from gistbench.local.batching import Batcher
from gistbench.local.chats import ChatEncoder
from gistbench.local.decoding import Completion, Prompt
from gistbench.local.model import LocalModel
from gistbench.tuning import training

pytestmark = pytest.mark.local

QUICK = ("--max-tokens", 6, "--judge", "builtin:lexical", "--max-history", 8)


@pytest.fixture
def base():
    return save_model("base")


@pytest.fixture
def batches(monkeypatch):
    """For the prompts that are read together: whether they are segmented, and their number."""
    seen, take = [], Batcher._take

    def spy(self, *arguments):
        if rows := take(self, *arguments):
            seen.append((self._model.is_segmented, len(rows)))
        return rows

    monkeypatch.setattr(Batcher, "_take", spy)
    return seen


@pytest.fixture
def train(cli, base):
    lines = [json.dumps({"messages": chat(f"question {n}", answer="yes")}) for n in range(12)]
    Path("chats.jsonl").write_text("\n".join(lines))

    def invoke(*arguments, exit_code=0):
        fixed = ("train", "--base", base, "--examples", "chats.jsonl")
        return cli(*fixed, *arguments, exit_code=exit_code)

    return invoke


def test_a_local_model_is_batched_cached_and_recorded(run, cli, server, base, batches):
    run("-m", "local:base", *QUICK, "--max-cost", 1)
    assert sum(size for _, size in batches) == 16  # four users in two tests, each asked again
    assert max(size for _, size in batches) > 1
    batches.clear()
    assert "16 replies reused" in run("-m", "local:base", *QUICK, "--seed", 7).stderr
    assert not batches and not server.calls
    cli("report", "--results-db", "r.db", "-o", "r.html")
    page = Path("r.html").read_text()
    assert Checkpoint.find("base").identity in page and server.url not in page


def test_a_local_model_takes_the_taste_test(run, scores, base, monkeypatch):
    KnownTastes(5, 40).write("log.csv")
    run("-m", "local:base", *QUICK, "--only", "taste")
    [noise] = scores().values()
    assert (noise["lift"], noise["lift_users"], noise["taste_failure_rate"]) == (0, 5, 1)
    monkeypatch.setattr(ChatEncoder, "reply", lambda *_: '{"likes": ["Chess"], "dislikes": []}')
    run("-m", "local:base", *QUICK, "--only", "taste", "--fresh")
    [one_list] = scores().values()
    assert (one_list["lift"], one_list["taste_failure_rate"]) == (0, 0)
    assert one_list["coverage"] > 0


def test_other_weights_in_the_same_folder_share_no_result_and_no_reply(run, base, batches):
    run("-m", "local:base", *QUICK)
    Path("base/token_counts.json").write_text("{}")
    run("-m", "local:base", *QUICK)
    save_model("base", seed=1)
    assert "is now weights@" in run("-m", "local:base", *QUICK, exit_code=2).stderr
    batches.clear()
    run("-m", "local:base", *QUICK, "--label", "retrained")
    assert sum(size for _, size in batches) == 16


def test_other_weights_in_the_same_folder_share_no_finding(run, cli, log, scores, base):
    run("-m", "local:base", *QUICK, "--label", "first")
    probe = ("-m", "local:base", "--probe", "recall-item", "-n", 10, "--max-tokens", 4)
    cli("audit", "contamination", "-d", log, *probe, "--results-db", "r.db")
    save_model("base", seed=1)
    run("-m", "local:base", *QUICK, "--label", "retrained")
    audited = {label: one["exposure"] is not None for label, one in scores().items()}
    assert audited == {"first": True, "retrained": False}


def test_a_local_judge_is_asked_with_no_endpoint_or_key(cli, log, base, batches):
    judge = ("--judge", "local:base", "--judge-max-tokens", 4, "--no-taxonomy")
    fixed = ("run", "-d", log, "--results-db", "r.db", "-n", 1)
    result = cli(*fixed, "-m", "baseline:keywords", *judge, exit_code=3)
    assert batches and "unjudged" in result.stderr  # noise is no verdict


def test_a_prompt_that_is_too_long_names_the_chunk_size(run):
    save_model("short", max_position_embeddings=256)
    said = run("-m", "local:short", *QUICK, exit_code=1).stderr
    assert "context of 256" in said and "--chunk-size" in said


def test_a_template_that_takes_no_system_turn_gets_it_in_the_users(run):
    refusal = (
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    )
    save_model("strict", template=refusal + TEMPLATE)
    assert "rejects a system message" in run("-m", "local:strict", *QUICK).stderr


@pytest.mark.parametrize(("header", "caps"), [("", [32, 128]), ("<think>\n", [32, 8000])])
def test_only_reasoning_earns_a_high_cap(cli, monkeypatch, header, caps):
    save_model("base", template=TEMPLATE.replace("assistant\n", "assistant\n" + header))
    question = {"instruction": "Well?\n\nAnswer format: true/false", "answer": "true"}
    Path("test.json").write_text(json.dumps([question]))
    asked = []

    def ramble(self, waiting, _):
        job = waiting.popleft()
        asked.append(min(job.prompt.cap, 8000))
        ids = self._model.tokenizer.encode("true, or maybe not, " * 500)[: job.prompt.cap]
        job.finish(Completion(ids, truncated=len(asked) < 2 or not header))

    monkeypatch.setattr(Batcher, "serve", ramble)
    result = json.loads(cli("commonsense", ".", "-m", "local:base", "--json").stdout)
    assert asked == caps
    assert result["average"] == (0 if header else 1)  # reasoning that never ends is no answer


def test_remote_code_is_not_run(run, base):
    Path("base/custom.py").write_text("open('ran', 'w')")
    config = json.loads(Path("base/config.json").read_text())
    config |= {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"},
    }
    Path("base/config.json").write_text(json.dumps(config))
    assert "needs its own code" in run("-m", "local:base", *QUICK, exit_code=2).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-m", "local:./nowhere/at/all"), "neither a folder nor a Hugging Face id"),
        (("-m", "local:."), "no .safetensors weights"),
        (("-m", "local:plain"), "no chat template"),
        (("-m", "local:plain", "--extra-body", '{"seed": 1}'), "takes only chat_template_kwargs"),
    ],
)
def test_what_cannot_be_run_is_refused(run, arguments, message):
    save_model("plain", template=None)
    assert message in run(*arguments, *QUICK, exit_code=2).stderr


@pytest.mark.parametrize("attention", ["causal", "segment"])
def test_an_adapter_learns_its_answer_and_is_run_under_its_mask(train, run, batches, attention):
    train("--attention", attention, "--epochs", 20, "--learning-rate", 0.02, "-o", "tuned")
    assert sorted(path.name for path in Path("tuned").iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
        "gistbench.json",
    ]
    run("-m", "local:tuned", *QUICK, "-n", 1)
    assert {segmented for segmented, _ in batches} == {attention == "segment"}
    model = LocalModel(Checkpoint.find("tuned"))
    tokens = ChatEncoder(model.tokenizer).prompt(chat("question 3"), segmented=model.is_segmented)
    assert model.tokenizer.decode(generate(model, [Prompt(tokens, 8)])[0].ids) == "yes<|end|>"


def weights(folder):
    return torch.cat(
        [one.flatten() for one in load_file(f"{folder}/adapter_model.safetensors").values()]
    )


def test_the_mask_changes_what_is_learned_and_accumulation_does_not(train, monkeypatch):
    monkeypatch.setattr(training, "_LORA_DROPOUT", 0.0)
    monkeypatch.setattr(training, "_PASS_TOKENS_ON_CPU", 10_000)
    train("-o", "causal")
    train("-o", "segment", "--attention", "segment")
    monkeypatch.setattr(training, "_PASS_TOKENS_ON_CPU", 1)
    train("-o", "accumulated", "--attention", "segment")
    assert (weights("segment") - weights("causal")).abs().mean() > 1e-5
    assert (weights("segment") - weights("accumulated")).abs().mean() < 1e-7


def test_an_interrupted_training_resumes_to_the_same_adapter(train, run, monkeypatch):
    options = ("--attention", "segment", "--epochs", 2)
    train(*options, "-o", "whole")
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)

    def interrupt(self, args, state, control, **_):
        if state.global_step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training._Supervisor, "on_step_begin", interrupt)
        train(*options, "-o", "parts", exit_code=3)
    assert "did not end" in run("-m", "local:parts", *QUICK, exit_code=2).stderr
    assert Checkpoint.find("parts/checkpoints/checkpoint-4").attention == "segment"
    Path("parts/checkpoints/checkpoint-5").mkdir()  # as a kill during a save leaves it
    assert "checkpoint-4" in train(*options, "-o", "parts").stderr
    assert torch.allclose(weights("parts"), weights("whole"), atol=1e-6)
    assert "already trained" in train(*options, "-o", "parts").stderr


def test_nothing_in_the_output_folder_is_overwritten(train):
    train("-o", "tuned")
    said = train("-o", "tuned", "--attention", "segment", "--max-examples", 3, exit_code=2).stderr
    assert "differs in attention, examples" in said
    assert "is not empty" in train("-o", "base", exit_code=2).stderr


def test_an_example_that_is_too_long_is_left_out_and_never_cut(train):
    save_model("base", max_position_embeddings=100)
    Path("long.jsonl").write_text(json.dumps({"messages": chat("q" * 100, answer="a")}))
    said = train("long.jsonl", "-o", "tuned").stderr
    assert "Leaving out 1 example" in said and "Training on 12 examples" in said


def test_an_adapter_whose_base_has_changed_or_gone_says_so(train, run):
    train("-o", "tuned")
    save_model("base", seed=1)
    assert "trained on other weights" in run("-m", "local:tuned", *QUICK, exit_code=2).stderr
    run("-m", "local:tuned", *QUICK, "-n", 1, "--same-model")
    shutil.rmtree("base")
    assert "base_model_name_or_path" in run("-m", "local:tuned", *QUICK, exit_code=2).stderr
