"""Records that a store holds as JSON, which a later gistbench may have added fields to."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from gistbench.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")


class NewerStoreError(InputError):
    """A store holds something that only a later gistbench knows."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"This store was written by a newer gistbench: it has {what}. Upgrade gistbench."
        )


def from_stored(record: type[_Record], stored: Mapping[str, Any], **parts: Any) -> _Record:
    """The dataclass with these stored fields. `parts` replaces those that are not plain JSON."""
    if unknown := stored.keys() - {field.name for field in fields(record)}:
        raise NewerStoreError(f"the unknown setting {min(unknown)!r}")
    return record(**{**stored, **parts})
