"""`gistbench download`: fetch a dataset ahead of a run."""

from typing import TYPE_CHECKING

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, option
from gistbench.cli.terminal import show
from gistbench.text import plural

if TYPE_CHECKING:
    from gistbench.data import Layout


@click.command("download", cls=Command, example="gistbench download -d synthetic")
@option(
    "-d",
    "--dataset",
    "name",
    metavar="NAME",
    default="synthetic",
    help="synthetic, or hf:owner/name.",
)
@option(
    "--cache-dir",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Where to keep it. `run` looks there when HF_DATASETS_CACHE names it.",
)
@layout_options
def command(name: str, cache_dir: str | None, layout: "Layout") -> None:
    """Fetch a dataset from Hugging Face, and check it."""
    from gistbench.download import fetch_dataset

    dataset = fetch_dataset(name, layout, cache_dir)
    revision = f" (revision {dataset.revision})" if dataset.revision else ""
    show(
        f"{dataset.name}{revision} is ready: {plural(dataset.engagement_count, 'engagement')} of "
        f"{plural(len(dataset.user_ids), 'user')} with {plural(dataset.object_count, 'object')}."
    )
