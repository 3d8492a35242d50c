"""Flags made from the library's records of options, so that the two cannot differ."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gistbench.cli.help import Decorator, option, options
from gistbench.options.base import Flag, OptionError, Options
from gistbench.options.logs import LogOptions
from gistbench.options.runs import ScoringOptions
from gistbench.text import as_flag

if TYPE_CHECKING:
    from gistbench.analysis.oracle_choice import OracleChoice
    from gistbench.data import Layout


def flags(
    name: str, record: type[Options], convert: Callable[[Any], object] = lambda given: given
) -> Decorator:
    """Add the flags of `record`, and pass the command what was given as `name`.

    The command declares the flag of any field that has none of its own.
    """

    def decorate(command: Callable[..., Any]) -> Any:
        @functools.wraps(command)
        def with_record(**values: Any) -> Any:
            own = {field: values.pop(field) for field in record.model_fields}
            return command(**values, **{name: convert(_checked(record, own))})

        declared = (
            _option(field, flag, record.model_fields[field].default)
            for field, flag in record.flags().items()
        )
        return options(*declared)(with_record)

    return decorate


def _option(field: str, flag: Flag, default: object) -> Decorator:
    """The flag hands its text on, for the record to check. Its default is only shown."""
    spelled = as_flag(flag.name or field)
    if flag.opposite:
        spelled += f"/{flag.opposite}"
    names = filter(None, [flag.short, spelled, field])
    declare = functools.partial(option, *names, group=flag.group, help=flag.help)
    if flag.metavar is None:
        return declare(is_flag=True, default=default)
    if flag.repeats:
        return declare(metavar=flag.metavar, multiple=True, help=f"{flag.help} Repeatable.")
    shown = default if isinstance(default, int | float) else None
    return declare(metavar=flag.metavar, type=str, default=shown)


def _checked(record: type[Options], values: dict[str, Any]) -> Options:
    context = click.get_current_context()
    source, default = context.get_parameter_source, click.core.ParameterSource.DEFAULT
    try:
        return record(**{name: value for name, value in values.items() if source(name) != default})
    except OptionError as error:
        [flag] = [parameter for parameter in context.command.params if parameter.name == error.name]
        raise click.BadParameter(error.problem, context, flag) from None


def _layout(given: LogOptions) -> "Layout":
    from gistbench.data import Layout

    return Layout.of(given)


def _oracle_choice(given: ScoringOptions) -> "OracleChoice":
    from gistbench.analysis.oracle_choice import OracleChoice

    return OracleChoice(**given.shared_with(OracleChoice))


layout_options = flags("layout", LogOptions, _layout)
scoring_options = flags("choice", ScoringOptions, _oracle_choice)
