"""Tiny random models, made on the spot. Importing this skips a test file without the extra."""

import threading
from collections import deque
from functools import partial

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from gistbench.local.batching import Batcher  # noqa: E402
from gistbench.local.decoding import Decoding, Job  # noqa: E402

TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|start|>system\nBe brief.<|end|>\n{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def make_tokenizer(template=TEMPLATE, ends=("<|end|>",)):
    """A token for each byte, so that a test can count tokens by eye."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<|start|>", *ends])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<|start|>", eos_token=ends[0], chat_template=template
    )


def save_model(folder, kind="llama", seed=0, template=TEMPLATE, ends=("<|end|>",), **settings):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    tokenizer = make_tokenizer(template, ends)
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "initializer_range": 0.3,  # large enough for every token to depend on its context
        "bos_token_id": None,
        "eos_token_id": tokenizer.convert_tokens_to_ids(list(ends)),
        "pad_token_id": None,
    }
    config = transformers.AutoConfig.for_model(kind, **defaults | settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def chat(user, system=None, answer=None):
    turns = {"system": system, "user": user, "assistant": answer}
    return [{"role": role, "content": text} for role, text in turns.items() if text]


def generate(model, prompts, decoding=None, batcher=None):
    """The completions, in the order of the prompts."""
    done = {}
    jobs = deque(Job(one, partial(done.__setitem__, at)) for at, one in enumerate(prompts))
    (batcher or Batcher(model, decoding or Decoding())).serve(jobs, threading.Event())
    return [done[at] for at in range(len(prompts))]
