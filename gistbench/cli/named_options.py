"""The options of `run` by their Python names, for a study file and for `evaluate`.

They are checked by the flags' own declarations, so a new flag of `run` needs no line here.
"""

import json
import os
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import click

from gistbench.cli.commands.run import command as run_command
from gistbench.errors import InputError
from gistbench.text import suggestion

_OF_THE_COMMAND_LINE = {
    "dataset",
    "mock",
    "models",
    "results_db",
    "dry_run",
    "as_json",
    "output",
    "report",
    "report_dir",
    "taxonomy_cache",
}
_NOT_PATHS = {"oracle": {"none"}, "taxonomy": {"default", "official"}}


@cache
def _declared() -> dict[str, click.Option]:
    """Each option under its flag's name, and under the name that the command receives it by."""
    declared = {}
    for option in run_command.params:
        if isinstance(option, click.Option) and option.name not in _OF_THE_COMMAND_LINE:
            flag = option.opts[-1].removeprefix("--").replace("-", "_")
            declared[flag] = declared[option.name or flag] = option
    return declared


def read_options(
    values: Mapping[str, Any], place: str, folder: Path | None = None, also: Collection[str] = ()
) -> dict[str, Any]:
    """The values as `run` would receive them. `place` says where they were given, for an error.

    Paths are taken from `folder`, if there is one. The names in `also` are passed as they are.
    """
    options = {}
    for name, value in values.items():
        if name in also:
            options[name] = value
            continue
        if not (option := _declared().get(name)):
            near = suggestion(name, [*_declared(), *also])
            raise InputError(
                f"{place}: there is no option {name!r}.{near} Options have the names of the flags "
                "of `gistbench run`, with underscores."
            )
        if value is None:
            continue
        try:
            options[option.name or name] = _converted(option, value, folder)
        except click.BadParameter as error:
            raise InputError(f"{place}, {name}: {error.message}") from None
    return options


def _converted(option: click.Option, value: Any, folder: Path | None) -> Any:
    if option.is_flag:
        if not isinstance(value, bool):
            raise click.BadParameter(f"{value!r} is neither true nor false.")
        return value
    if callable(value) and option.metavar == "KEY":
        return value
    context = click.Context(run_command)
    converted = option.type_cast_value(context, _as_typed(option, value))
    if option.callback:
        return option.callback(context, option, converted)
    is_path = "FILE" in (option.metavar or "").split("|")
    if folder and is_path and converted not in _NOT_PATHS.get(option.name or "", ()):
        return str(folder / Path(converted).expanduser())
    return converted


def _as_typed(option: click.Option, value: Any) -> str | list[str]:
    """The text that the value would be on a command line, so that 1.5 is no whole number."""
    if not option.multiple:
        if isinstance(value, Mapping) and option.metavar == "JSON":
            return json.dumps(value, default=str)
        if isinstance(value, Mapping | list | tuple):
            raise click.BadParameter("give one value.")
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if isinstance(value, Mapping):
        return [f"{name}={member}" for name, member in value.items()]
    return [str(member) for member in (value if isinstance(value, list | tuple) else [value])]
