"""`gistbench convert`: a publisher's files, or your own log, as one file that is ready to run."""

import dataclasses
import functools
import shlex
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.data_options import layout_options, output_option
from gistbench.cli.help import Command, option, path_argument
from gistbench.cli.options import COUNT, Finite, json_option, seed_option
from gistbench.cli.terminal import notice, show, show_json
from gistbench.errors import InputError
from gistbench.records.engagement import DATASET_CONFIGS

if TYPE_CHECKING:
    from gistbench.data import Layout

OWN_LOG = "log"
KINDS = [*sorted(DATASET_CONFIGS.keys() - {"synthetic"}), OWN_LOG]
_RATED = {"amazon_digital_music", "goodreads", "movielens", "yelp", OWN_LOG}
_APPLIES_TO = {
    **dict.fromkeys(["liked_from", "disliked_to"], _RATED),
    **dict.fromkeys(["matrix", "rewatched_above", "watched_from", "skipped_below"], ("kuairec",)),
    **dict.fromkeys(["encoding", "day_first"], KINDS),
    "description_length": ("amazon_digital_music", "goodreads", "mind"),
}
_PROGRESS_SECONDS = 10

_users = functools.partial(option, group="Users", metavar="N", type=COUNT)
_public = functools.partial(option, group="Public sets")
_ratio = functools.partial(_public, metavar="RATIO", type=Finite(min=0))


@click.command(
    "convert",
    cls=Command,
    example="gistbench convert movielens ml-latest-small.zip -o movielens.parquet",
)
@click.argument("kind", type=click.Choice(KINDS, case_sensitive=False), metavar="KIND")
@path_argument("source")
@output_option
@json_option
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
    min_history: int,
    max_users: int,
    seed: int,
    layout: "Layout",
    **cut_offs: Any,
) -> None:
    """Convert a public dataset, or your own log.

    KIND is amazon_digital_music, goodreads, kuairec, mind, movielens, yelp, or log for your own.
    SOURCE is the publisher's folder or archive; `gistbench datasets` says where to get it.
    --liked-from and --disliked-to also apply to the public sets that have ratings.
    """
    from gistbench.data.conversion import UserFilter, convert_dataset, convert_release
    from gistbench.data.publishers.base import CutOffs, Release
    from gistbench.data.saving import check_output
    from gistbench.download import open_dataset
    from gistbench.files import check_writable
    from gistbench.report.datasets import conversion_text

    _refuse_idle_options(kind, [*cut_offs, *dataclasses.asdict(layout)])
    keep = UserFilter(min_history, max_users, seed)
    check_output(output, [source, layout.items] if kind == OWN_LOG else [])
    if kind == OWN_LOG:
        conversion = convert_dataset(open_dataset(source, layout), output, keep)
    else:
        check_writable(output, [source])
        release = Release(kind, source, layout, CutOffs(**cut_offs))
        conversion = convert_release(release, output, keep, _progress())
    if as_json:
        show_json(conversion.to_json())
    else:
        show(conversion_text(conversion, output))
        notice(f"Next: gistbench inspect {shlex.quote(output)}")


def _refuse_idle_options(kind: str, names: list[str]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if given and name in names and kind not in _APPLIES_TO.get(name, [OWN_LOG]):
            raise InputError(f"{parameter.opts[0]} does not apply to {kind}. Leave it out.")


def _progress() -> Callable[[int], None]:
    last = time.monotonic()

    def tell(rows: int) -> None:
        nonlocal last
        if time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            notice(f"{rows:,} rows read")

    return tell
