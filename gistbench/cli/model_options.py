"""The options of a command that asks models short questions of its own."""

from gistbench.cli.engine_options import engine_options, json_object, model_endpoint_options
from gistbench.cli.help import Decorator, option, options
from gistbench.cli.options import POSITIVE_INTEGER


def questioning_options(default_cap: str, group: str = "Options") -> Decorator:
    """The models' sampling, which is listed under `group`, their endpoint, and the engine."""
    cap = f"The output cap. By default {default_cap}, raised for a reply that needs more."
    effort, body = "Such as low, medium or high.", "More fields for each request."
    return options(
        option("--max-tokens", metavar="N", type=POSITIVE_INTEGER, group=group, help=cap),
        option("--reasoning-effort", metavar="LEVEL", group=group, help=effort),
        option("--extra-body", metavar="JSON", callback=json_object, group=group, help=body),
        model_endpoint_options,
        engine_options,
    )
