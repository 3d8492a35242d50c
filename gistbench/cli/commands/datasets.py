"""`gistbench datasets`: what there is, and where to get it."""

import dataclasses

import click

from gistbench.cli.help import Command
from gistbench.cli.options import json_option
from gistbench.cli.terminal import show, show_json


@click.command("datasets", cls=Command, example="gistbench datasets")
@json_option
def command(as_json: bool) -> None:
    """List the datasets, and where to get each."""
    from gistbench.data.catalogue import CATALOGUE
    from gistbench.records.engagement import DATASET_CONFIGS

    if as_json:
        configs = {name: dataclasses.asdict(config) for name, config in DATASET_CONFIGS.items()}
        entries = [one._asdict() | {"config": configs.get(one.name)} for one in CATALOGUE.values()]
        show_json({"datasets": entries})
        return
    for name, access, about, url, terms, files in CATALOGUE.values():
        config = DATASET_CONFIGS.get(name)
        use = (
            f"convert {name} FOLDER -o {name}.parquet" if access == "convert" else f"run -d {name}"
        )
        facts = {
            "Signals": ", ".join(config.signals) if config else "",
            "From": url,
            "Terms": terms if url else "",
            "Files": files,
            "Use": f"gistbench {use}",
        }
        lines = [f"  {label:<8} {fact}" for label, fact in facts.items() if fact]
        show("\n".join([f"{name}: {about}", *lines, ""]))
    show("For your own log, give -d a path or hf:owner/name. `gistbench inspect` checks one.")
