"""`gistbench convert`: a publisher's files, or your own log, as one file that is ready to run."""

import functools
import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.flags import layout_options
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import (
    COUNT,
    Finite,
    dataset_output_option,
    json_option,
    seed_option,
)
from gistbench.cli.results import show_result
from gistbench.cli.terminal import notice
from gistbench.errors import InputError
from gistbench.records.engagement import DATASET_CONFIGS

if TYPE_CHECKING:
    from gistbench.data import Layout

OWN_LOG = "log"
_PUBLIC_SETS = sorted(DATASET_CONFIGS.keys() - {"synthetic"})
_OPTIONS_OF_EVERY_KIND = ("encoding", "quotes", "day_first", "object_name")
_HELP = f"""Convert a public dataset, or your own log.

KIND is {", ".join(_PUBLIC_SETS)}, or {OWN_LOG} for your own.
SOURCE is the publisher's folder or archive; `gistbench datasets` says where to get it.
--object-name, and for ratings --liked-from and --disliked-to, also apply to the public sets.
"""
_PROGRESS_SECONDS = 10

_users = functools.partial(option, group="Users", metavar="N", type=COUNT)
_public = functools.partial(option, group="Public sets")
_ratio = functools.partial(_public, metavar="RATIO", type=Finite(min=0))


@click.command(
    "convert",
    cls=Command,
    help=_HELP,
    example="gistbench convert movielens ml-latest-small.zip -o movielens.parquet",
)
@click.argument(
    "kind", type=click.Choice([*_PUBLIC_SETS, OWN_LOG], case_sensitive=False), metavar="KIND"
)
@path_argument("source")
@dataset_output_option
@json_option
@option(
    "--holdout",
    metavar="SHARE",
    type=Finite(0, 1, min_open=True, max_open=True),
    help="Leave out this newest share of each history, as `run --holdout` hides it. For systems "
    "that make --predictions.",
)
@_users("--min-history", default=0, help="Leave out users with fewer rows.")
@_users("--max-users", default=0, help="Keep a random sample of this many users. 0 keeps all.")
@seed_option(group="Users", help="For that sample.")
@_public(
    "--description-length",
    metavar="N",
    type=COUNT,
    default=200,
    help="Characters to keep of a description or abstract.",
)
@_public("--matrix", type=click.Choice(["small", "big"]), default="small", help="KuaiRec's matrix.")
@_ratio("--rewatched-above", default=2.0, help="KuaiRec: a higher watch ratio is explicit+.")
@_ratio("--watched-from", default=1.0, help="KuaiRec: from this ratio up is implicit+.")
@_ratio("--skipped-below", default=0.5, help="KuaiRec: a lower ratio is implicit-.")
@layout_options
def command(
    kind: str,
    source: str,
    output: str,
    as_json: bool,
    holdout: float | None,
    min_history: int,
    max_users: int,
    seed: int,
    layout: "Layout",
    **cut_offs: Any,
) -> None:
    from gistbench.data.catalogue import CATALOGUE
    from gistbench.data.conversion import (
        UserFilter,
        check_output,
        convert_dataset,
        convert_public_set,
    )
    from gistbench.data.publishers.base import CutOffs, PublisherFiles
    from gistbench.download import open_dataset
    from gistbench.files import check_writable
    from gistbench.report.datasets import conversion_text

    layout_names = type(layout).model_fields.keys()
    applicable = layout_names if kind == OWN_LOG else CATALOGUE[kind].options
    _refuse_if_given({*cut_offs, *layout_names} - {*applicable, *_OPTIONS_OF_EVERY_KIND}, kind)
    if holdout and kind != OWN_LOG:
        raise InputError(
            f"--holdout applies to a converted file. Convert {kind} first, then run `gistbench "
            "convert log FILE --holdout` on the result."
        )
    keep = UserFilter(min_history, max_users, seed)
    check_output(output, [source, layout.items] if kind == OWN_LOG else [])
    if kind == OWN_LOG:
        conversion = convert_dataset(open_dataset(source, layout), output, keep, holdout)
    else:
        check_writable(output, [source])
        files = PublisherFiles(CATALOGUE[kind], source, layout, CutOffs(**cut_offs))
        conversion = convert_public_set(files, output, keep, _progress())
    show_result(conversion, conversion_text(conversion, output), as_json)
    if holdout:
        notice(
            f"Make your profiles from {output}. Then score them on the whole log, with any options "
            f"that read it: gistbench run -d {shlex.quote(source)} --holdout {holdout} -m NAME "
            "--predictions FILE --results-db DB"
        )
    elif not as_json:
        notice(f"Next: gistbench inspect {shlex.quote(output)}")


def _refuse_if_given(names: set[str], kind: str) -> None:
    """Refuse the named options, which do not apply to this kind of dataset."""
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if given and name in names:
            raise InputError(f"{parameter.opts[0]} does not apply to {kind}. Leave it out.")


def _progress() -> Callable[[int], None]:
    last = time.monotonic()

    def tell(rows: int) -> None:
        nonlocal last
        if time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            notice(f"{rows:,} rows read")

    return tell
