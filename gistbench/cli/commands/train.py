"""`gistbench train`: tune a local model with LoRA."""

import shlex
from pathlib import Path
from typing import Any

import click

from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import POSITIVE_INTEGER, POSITIVE_NUMBER
from gistbench.cli.terminal import notice
from gistbench.client.calls import LOCAL_PREFIX
from gistbench.local import require_extra

_RECIPE = "The recipe"


@click.command(
    "train",
    cls=Command,
    example="gistbench train --base Qwen/Qwen2.5-7B-Instruct --examples train.jsonl -o tuned\n"
    "gistbench train --base ./model --examples sets/*/train.json --attention segment -o tuned",
)
@option("--base", metavar="MODEL", required=True, help="A Hugging Face id, or a model's folder.")
@option(
    "--examples",
    metavar="FILE...",
    multiple=True,
    required=True,
    help="Chat-format JSON Lines, as `export --training` writes, or a commonsense train.json.",
)
@path_argument("more_examples", metavar="", nargs=-1)
@option("-o", "--output", metavar="DIR", required=True, help="The folder for the adapter.")
@option(
    "--attention",
    type=click.Choice(["causal", "segment"]),
    default="causal",
    help="Under segment, each token of the system's or the user's turn sees that whole turn.",
)
@option("--max-examples", metavar="N", type=POSITIVE_INTEGER, help="Train on a seeded sample.")
@option("--epochs", metavar="N", type=POSITIVE_INTEGER, default=1, help="Passes over the examples.")
@option(
    "--learning-rate",
    metavar="RATE",
    type=POSITIVE_NUMBER,
    default=5e-4,
    group=_RECIPE,
    help="At its peak. It rises for 5% of the steps, and then falls to 0.",
)
@option(
    "--batch-size",
    metavar="N",
    type=POSITIVE_INTEGER,
    default=4,
    group=_RECIPE,
    help="Examples in each step.",
)
@option(
    "--rank", metavar="N", type=POSITIVE_INTEGER, default=32, group=_RECIPE, help="LoRA's rank."
)
@option(
    "--seed",
    metavar="N",
    type=click.IntRange(0, 2**32 - 1),
    default=42,
    group=_RECIPE,
    help="For the sample, its order and the adapter's first weights.",
)
def command(
    base: str,
    examples: tuple[str, ...],
    more_examples: tuple[str, ...],
    output: str,
    max_examples: int | None,
    **recipe: Any,
) -> None:
    """Tune a local model with LoRA, under a causal or a segment mask.

    The loss is on each example's last message alone. A checkpoint is saved every minute, and the
    same command goes on from it. The adapter records its mask, which `-m local:DIR` applies.
    """
    require_extra("gistbench train")
    from gistbench.local.checkpoint import Checkpoint
    from gistbench.tuning.examples import read_examples

    chats = read_examples([*examples, *more_examples], max_examples, recipe["seed"])
    checkpoint = Checkpoint.find(base.removeprefix(LOCAL_PREFIX))

    from gistbench.tuning.training import Recipe, train  # PyTorch takes seconds to import

    train(checkpoint, chats, Recipe(**recipe), Path(output))
    notice(f"The adapter is in {output}. Use it with -m {shlex.quote(LOCAL_PREFIX + output)}.")
