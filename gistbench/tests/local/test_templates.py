"""One contract for the real chat templates that TRL ships: each trains, or is refused by cause."""

import json
import re
import shutil
from datetime import date
from pathlib import Path

import pytest

from gistbench.client.reasoning import final_answer, json_answer
from gistbench.local.checkpoint import read_record
from gistbench.prompts.replies import read_interests, read_taste
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.local.tiny import make_tokenizer, save_model, torch, transformers

# isort: split
from gistbench.local.chats import ChatEncoder
from gistbench.local.segments import NO_SEGMENT
from gistbench.tuning import training

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.local

TEMPLATES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(Path(trl.__file__).with_name("chat_templates").glob("*.jinja"))
    if not path.stem.endswith("_training")  # which are TRL's own variants
}
TODAY = [date.today().strftime(form) for form in ("%Y-%m-%d", "%d %b %Y", "%d %B %Y")]
FOR_IMAGES = {"idefics2", "idefics3", "llava_next", "smolvlm"}
END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eot|return|end)\|>|<end_of_turn>|<turn\|>|<｜end▁of▁s\w+｜>"
)


@pytest.fixture
def export(run, cli):
    """Write a few short examples, and give the first one's messages."""
    KnownTastes(users=10, rows_each=12).write("log.csv")
    Path("short.txt").write_text("Be brief.\n{items}\nWell?")
    prompts = ("--prompt", "short.txt", "--taste-prompt", "short.txt", "--max-history", 3)

    def invoke(*flags):
        cli("export", "--results-db", "r.db", "--training", "t.jsonl", *flags)
        return [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]

    rows = (f"w,w{n},#chess {n},explicit_positive,{n}\n" for n in range(3))
    Path("log.csv").write_text(Path("log.csv").read_text() + "".join(rows))
    run("-m", "strong", "--judge", "judge", "--pool-size", 20, *prompts)
    return invoke


@pytest.mark.parametrize("mask", ["causal", "segment"])
def test_every_template_trains_or_is_refused_by_its_cause(export, cli, monkeypatch, mask):
    [example] = (one for one in export() if "Chess" in one["messages"][-1]["content"])
    Path("t.jsonl").write_text(json.dumps(example))
    answer = read_interests(example["messages"][-1]["content"])
    encoded, encode = [], training._encode
    monkeypatch.setattr(training, "_encode", lambda *a: encoded.extend(encode(*a)) or encoded[-1:])
    refused = {}
    for name, template in TEMPLATES.items():
        ends = ("<|eos|>", *sorted(set(END_OF_TURN.findall(template))))
        if "<|return|>" in ends:  # where `<|end|>` ends a channel, and not the reply
            ends = ("<|return|>",)
        save_model("base", template=template, ends=ends, num_hidden_layers=1)
        shutil.rmtree("tuned", ignore_errors=True)
        options = ("--base", "base", "--examples", "t.jsonl", "--attention", mask, "-o", "tuned")
        if (result := cli("train", *options, exit_code=None)).exit_code:
            refused[name] = result.stderr
            continue
        assert read_record(Path("tuned"))["losses"][0] > 0, name

        tokenizer, tokens = make_tokenizer(template, ends), encoded[-1]
        prompt = type(tokens)(tokens.ids[: -tokens.answer_length], [])
        *target, last = tokens.ids[-tokens.answer_length :]
        end_ids = tokenizer.convert_tokens_to_ids(list(ends))
        assert last in end_ids and not set(target) & set(end_ids), name
        reply = final_answer(ChatEncoder(tokenizer).reply(prompt, target))
        assert read_interests(json_answer(reply, truncated=False)) == answer, name

        shown = tokenizer.decode(prompt.ids)
        assert "Be brief." in shown and not any(day in shown for day in TODAY), name
        in_segments = [
            i for i, s in zip(tokens.ids, tokens.segments, strict=True) if s != NO_SEGMENT
        ]
        assert ("Well?" in tokenizer.decode(in_segments)) == (mask == "segment"), name
        assert set(tokens.segments[-tokens.answer_length - 1 :]) == {NO_SEGMENT}, name

    print(f"{len(TEMPLATES) - len(refused)} templates train, and {len(refused)} are refused.")
    assert refused.keys() == FOR_IMAGES and len(TEMPLATES) > 100
    assert all("leaves out the text" in why or "'text'" in why for why in refused.values())


def test_a_model_with_a_vision_tower_trains(export, cli):
    export()
    save_model("base")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    text = {"vocab_size": 258, "vocab_size_per_layer_input": 258, "global_head_dim": 16}
    config = transformers.Gemma4Config(text_config=sizes | text, vision_config=sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("base")
    for mask in ("causal", "segment"):
        cli("train", "--base", "base", "--examples", "t.jsonl", "--attention", mask, "-o", mask)
        assert read_record(Path(mask))["losses"][0] > 0


def test_the_documented_recipe_trains_on_the_answers_alone(export, cli):
    from gistbench.tests.test_docs import blocks

    [example, *_] = export("--taste", "--prompt-completion")
    assert read_taste(answer := example["completion"][0]["content"])
    example["prompt"][0]["content"] *= 200  # past the 1,024 tokens at which TRL would cut it
    Path("train.jsonl").write_text(json.dumps(example))
    base, names = save_model("base"), {}
    [recipe] = blocks("docs/local-models.md", "python")
    recipe = recipe.replace("Qwen/Qwen2.5-7B-Instruct", base)
    exec(recipe.replace("max_length=None", "max_length=None, use_cpu=True, bf16=False"), names)
    [batch] = names["trainer"].get_train_dataloader()
    learned = batch["labels"][batch["labels"] != -100]
    assert make_tokenizer().decode(learned).strip() == f"{answer}<|end|>"
    assert torch.isfinite(torch.tensor(names["trainer"].state.log_history[-1]["train_loss"]))
    cli("train", "--base", base, "--examples", "train.jsonl", "-o", "ours")
