"""The base of every record of options, and the kinds of value that several options take."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gistbench.errors import InputError
from gistbench.text import cut_short, suggestion

MOST = 10**9
"""No count is higher. Beyond it lie only slips, which overflow a float or a column."""

_DEEPEST_FIELD = 32

_Record = TypeVar("_Record", bound="Options")


@dataclasses.dataclass(frozen=True)
class Flag:
    """How a field appears on the command line. Without a `metavar`, its flag takes no value.

    `name` is the option's, where it is not the field's. `short` is a one-letter flag for it, and
    `opposite` one that gives it as false.
    """

    metavar: str | None
    help: str
    group: str = "Options"
    repeats: bool = False
    name: str | None = None
    short: str | None = None
    opposite: str | None = None


@dataclasses.dataclass(frozen=True)
class NamesFile:
    """Marks a field whose text is the path of an input, unless it is one of `keywords`."""

    keywords: tuple[str, ...] = ()


class OptionError(InputError):
    """One option has a value that it cannot take."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"


class Options(BaseModel):
    """Checked options. A value may be text, as on a command line, and None is no value at all."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        known = self.names()
        for name in values:
            if name not in known:
                raise InputError(
                    f"there is no option {name!r}.{suggestion(name, known)} Options have the names "
                    "of the flags of `gistbench run`, with underscores."
                )
        try:
            super().__init__(**{known[name]: v for name, v in values.items() if v is not None})
        except ValidationError as error:  # which would show every value, keys included
            raise _explained(error) from None
        except RecursionError:
            raise InputError("a value is nested too deeply. Give a plain one.") from None

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """The fields that have a flag, each with it."""
        return {
            name: mark
            for name, field in cls.model_fields.items()
            for mark in field.metadata
            if isinstance(mark, Flag)
        }

    @classmethod
    def names(cls) -> dict[str, str]:
        """Every name that a value can be given under, with the field that it goes to."""
        other_names = {flag.name: field for field, flag in cls.flags().items() if flag.name}
        return {field: field for field in cls.model_fields} | other_names

    @classmethod
    def of(cls: type[_Record], *records: "Options", **more: Any) -> _Record:
        """This record's part of what was given in others. A later one overrides an earlier one."""
        given = {name: value for record in records for name, value in record.given.items()}
        return cls(**{name: given[name] for name in cls.model_fields.keys() & given} | more)

    @property
    def given(self) -> dict[str, Any]:
        """The options that were given outright, even if at their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def shared_with(self, record: type) -> dict[str, Any]:
        """The values of the options that are also fields of the dataclass `record`."""
        names = {field.name for field in dataclasses.fields(record)}
        return {name: value for name, value in self if name in names}

    @property
    def paths(self) -> dict[str, str]:
        """The input files that the options name, by option."""
        paths = {}
        for name, value in self:
            for mark in type(self).model_fields[name].metadata:
                is_path = isinstance(mark, NamesFile) and value not in mark.keywords
                if is_path and isinstance(value, str):
                    paths[name] = value
        return paths

    def relative_to(self: _Record, folder: Path) -> _Record:
        """The options with their paths taken from `folder`."""
        paths = {name: str(folder / Path(path).expanduser()) for name, path in self.paths.items()}
        return self.model_copy(update=paths)


@contextmanager
def given_in(place: object) -> Iterator[None]:
    """Say where the input was given, in any refusal that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _explained(error: ValidationError) -> InputError:
    first = error.errors()[0]
    if not first["loc"]:
        return InputError(str(first["ctx"]["error"]))
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        problem = "this must be given."
    else:
        value = first["input"]
        is_short = isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 1e30)
        shown = cut_short(repr(value), 60) if is_short else "the value"
        problem = f"{first['msg'].replace('Input', shown, 1)}."
    return OptionError(str(first["loc"][0]), problem)


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{value} is not a number.")
    return value


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_texts(value: object) -> tuple[str, ...]:
    """What a repeatable flag would have been given: one value, a list, or a table's pairs."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={member}" for name, member in value.items())
    return tuple(map(str, value if isinstance(value, list | tuple) else [value]))


def _request_fields(value: object) -> dict[str, Any]:
    """No error shows the value, which may hold a key."""
    example = "a JSON object, such as '{\"top_k\": 1}'."
    try:
        body = json.loads((value or "{}") if isinstance(value, str) else _as_json(value))
        json.dumps(body, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{error}. Give {example}") from None
    if not isinstance(body, dict):
        raise ValueError(f"give {example}")
    if _is_deeper(body, _DEEPEST_FIELD):
        raise ValueError(f"it is nested over {_DEEPEST_FIELD} deep. Give {example}")
    if reserved := sorted({"model", "messages", "stream"} & set(body)):
        raise ValueError(f"gistbench sets {reserved[0]!r} itself. Leave it out.")
    return body


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(member, levels - 1) for member in members)


def _as_json(value: object) -> str:
    return json.dumps(dict(value) if isinstance(value, Mapping) else value, default=str)


NumbersOnly = BeforeValidator(_no_truth_value)
PathsAsText = BeforeValidator(_path_as_text)

Switch = Annotated[bool, Field(strict=True)]
Integer = Annotated[int, Field(ge=-(2**63), lt=2**64), NumbersOnly]
Count = Annotated[int, Field(ge=0, le=MOST), NumbersOnly]
PositiveCount = Annotated[int, Field(ge=1, le=MOST), NumbersOnly]
Amount = Annotated[float, Field(ge=0, le=1000 * MOST, allow_inf_nan=False), NumbersOnly]
PositiveAmount = Annotated[float, Field(ge=1e-3, le=1000 * MOST, allow_inf_nan=False), NumbersOnly]
Texts = Annotated[tuple[str, ...], BeforeValidator(as_texts)]
InputFile = Annotated[str | None, PathsAsText, NamesFile()]
RequestFields = Annotated[Mapping[str, Any], BeforeValidator(_request_fields), Field(repr=False)]
