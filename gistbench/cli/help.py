"""What commands are declared with: grouped options, an example, and completion of paths."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

log = logging.getLogger(__name__)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

ALL_HELP = "gistbench.all_help"

_PATH_METAVARS = {"FILE", "DIR", "DB", "PATH"}
_NEVER_JOINED = {"predictions", "items", "users"}  # whoever repeats one expects both to be read


class GroupedOption(click.Option):
    """An option that is listed under a title, and shows its default. Paths are completed."""

    def __init__(self, *args: Any, group: str = "Options", **kwargs: Any) -> None:
        kwargs.setdefault("show_default", not kwargs.get("is_flag"))
        if _PATH_METAVARS.intersection(kwargs.get("metavar", "").split("|")):
            kwargs.setdefault("shell_complete", _complete_path)
        super().__init__(*args, **kwargs)
        self.group = group

    def get_help_extra(self, ctx: click.Context) -> "OptionHelpExtra":
        """Without a range such as `x>=0`, which only a refusal needs to state."""
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


def _complete_path(_: click.Context, __: click.Parameter, start: str) -> list[CompletionItem]:
    return [CompletionItem(start, type="file")]


def option(*names: str, **settings: Any) -> Decorator:
    """`click.option`, plus `group=`. Groups appear in the order of their first option."""
    return click.option(*names, cls=GroupedOption, **settings)


def path_argument(name: str, **settings: Any) -> Decorator:
    """`click.argument`, for paths that the shell can complete. They are checked when read."""
    return click.argument(name, shell_complete=_complete_path, **settings)


def options(*decorators: Decorator) -> Decorator:
    """Several option decorators as one."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _show_all_help(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta[ALL_HELP] = True
        click.echo(ctx.get_help())
        ctx.exit()


class Command(click.Command):
    """A command whose help groups its options and ends with `example`.

    If some are `common`, by name, --help shows those alone, in that order, and --help-all the rest.
    """

    def __init__(self, *args: Any, example: str, common: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.example, self.common = example, common
        if common:
            self.params.append(
                click.Option(
                    ["--help-all"],
                    is_flag=True,
                    is_eager=True,
                    expose_value=False,
                    callback=_show_all_help,
                    help="Show every option, and exit.",
                )
            )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Warn of a single-valued flag that is repeated. No value is shown, as it may be a key."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        repeated = {parameter: times for parameter, times in Counter(given).items() if times > 1}
        names = {parameter.name for parameter in repeated}
        if {"api_key", "base_url"} <= names or {"judge_api_key", "judge_base_url"} <= names:
            raise click.UsageError(
                "Several URLs are replicas, and each would be sent the last key. Give one key, or "
                "give each endpoint a command of its own.",
                ctx,
            )
        for parameter, times in repeated.items():
            takes_one = isinstance(parameter, click.Option) and not (
                parameter.multiple or parameter.is_flag
            )
            if takes_one and not ctx.resilient_parsing:
                flag = "/".join(parameter.opts)
                if parameter.name in _NEVER_JOINED:
                    raise click.UsageError(f"{flag} takes one file. Join them into one.", ctx)
                log.warning("%s was given %d times, and only the last counts.", flag, times)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        parameters = self.get_params(ctx)
        if is_short := self.common and not ctx.meta.get(ALL_HELP):
            by_name = {parameter.name: parameter for parameter in parameters}
            parameters = [by_name[name] for name in (*self.common, "help_all")]
        for parameter in parameters:
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                title = "Options" if is_short else getattr(parameter, "group", "Options")
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            for line in self.example.splitlines():
                formatter.write(f"  {line}\n")


class Group(Command, click.Group):
    """A `Command` with subcommands, which are listed in the order of their definition."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        self.format_commands(ctx, formatter)
