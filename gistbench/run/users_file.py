"""The file of `--users`."""

import json
from collections.abc import Iterable

from gistbench.errors import InputError
from gistbench.files import read_text


def read_users_file(path: str) -> set[str]:
    """The ids of `--users`, one a line. A line that starts with a quote is a JSON string."""
    ids = set()
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        try:
            ids.add(json.loads(line) if line.startswith('"') else line)
        except ValueError:
            raise InputError(
                f"{path}, line {number} starts with a quote, but is not one JSON string. Write "
                "one user's id on each line."
            ) from None
    if not (ids := ids - {""}):
        raise InputError(f"{path} names no user. Write one user's id on each line.")
    return ids


def users_file_text(user_ids: Iterable[str]) -> str:
    """What `read_users_file` reads as these ids."""
    lines = (id_ if id_.isprintable() and id_[0] != '"' else json.dumps(id_) for id_ in user_ids)
    return "".join(f"{line}\n" for line in lines)
