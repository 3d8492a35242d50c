"""How fast `local:` generates, beside transformers' own ways, on a random model of a given shape.

    python -m benchmarks.local [--shape small|8b] [--calls 16] [--longest-reply 400]

Prompts are official-sized chunks. No token ends a reply, so each call's cap is its
length. Every way gets the same tokens, and is timed once the model is loaded.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial

import torch
import transformers

from gistbench.client.calls import Request
from gistbench.local.chats import ChatEncoder
from gistbench.local.checkpoint import Checkpoint
from gistbench.local.link import LocalLink
from gistbench.local.model import LocalModel
from gistbench.records.board import Sampling
from gistbench.tests.local.tiny import chat, save_model

SHAPES = {  # hidden, intermediate, layers, heads, key-value heads, vocabulary
    "small": (256, 768, 4, 4, 2, 32_000),
    "8b": (4096, 14_336, 32, 32, 8, 128_256),
}
SIZES = (
    *("hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "vocab_size"),
)
PROMPT_TOKENS = (3500, 5000)


def with_local(link: LocalLink, texts: list[str], caps: list[int]) -> int:
    async def ask_all() -> int:
        bodies = ({"messages": chat(t), "max_tokens": n} for t, n in zip(texts, caps, strict=True))
        replies = await asyncio.gather(*(link.post(Request("extract", []), one) for one in bodies))
        return sum(reply.output_tokens for reply in replies)

    return asyncio.run(ask_all())


def with_generate(model: LocalModel, prompts: list[list[int]], caps: list[int], size: int) -> int:
    """Padded batches, each of which lasts as long as its longest reply."""
    for start in range(0, len(prompts), size):
        rows, most = prompts[start : start + size], max(caps[start : start + size])
        width = max(map(len, rows))
        ids = torch.tensor([[1] * (width - len(row)) + row for row in rows])
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
        device = model.network.device
        model.network.generate(ids.to(device), attention_mask=mask.to(device), max_new_tokens=most)
    return sum(caps)


def with_continuous_batching(model: LocalModel, prompts: list[list[int]], caps: list[int]) -> int:
    greedy = transformers.GenerationConfig(do_sample=False, eos_token_id=-1)
    on_cpu = model.network.device.type == "cpu"
    config = transformers.ContinuousBatchingConfig(max_memory_percent=0.3 if on_cpu else None)
    batching = model.network.continuous_batching_context_manager
    with batching(greedy, continuous_batching_config=config) as manager:
        for prompt, cap in zip(prompts, caps, strict=True):
            manager.add_request(prompt, max_new_tokens=cap)
        return sum(len(manager.get_result().generated_tokens) for _ in prompts)


def main(shape: str, calls: int, longest_reply: int) -> None:
    stream, threads = random.Random(0), torch.get_num_threads()
    lengths = [stream.randint(*PROMPT_TOKENS) for _ in range(calls)]
    texts = ["".join(stream.choices("abcdefgh ", k=length)) for length in lengths]
    caps = [round(longest_reply * stream.uniform(0.3, 1) ** 2) for _ in range(calls)]
    with tempfile.TemporaryDirectory() as folder:
        sizes = dict(zip(SIZES, SHAPES[shape], strict=True))
        save_model(folder, **sizes, initializer_range=0.02, dtype="bfloat16")
        torch.set_num_threads(threads)
        link = LocalLink(Checkpoint.find(folder), Sampling())
        model = link._model
        model.end_ids = [-1]
        encoder = ChatEncoder(model.tokenizer)
        prompts = [encoder.prompt(chat(text), segmented=False).ids for text in texts]
        stock: dict[str, Callable[[], int]] = {
            **{
                f"generate, {size} at a time": partial(with_generate, model, prompts, caps, size)
                for size in (1, 4, calls)
            },
            "continuous batching": partial(with_continuous_batching, model, prompts, caps),
        }
        print(f"{shape}, {calls} calls, on {model.network.device} in {model.network.dtype}\n")
        rates = {}
        for name, way in {"local:": partial(with_local, link, texts, caps), **stock}.items():
            began, tokens = time.monotonic(), way()
            assert tokens == sum(caps)
            rates[name] = tokens / (time.monotonic() - began)
            print(f"{name:26}{rates[name]:8.1f} tokens a second", flush=True)
    print(
        f"\nlocal: has {rates['local:'] / max(map(rates.get, stock)):.0%} of the fastest's speed."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", choices=list(SHAPES), default="small")
    parser.add_argument("--calls", type=int, default=16)
    parser.add_argument("--longest-reply", type=int, default=400)
    main(**vars(parser.parse_args()))
