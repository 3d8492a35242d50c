"""A small log, and ways to save it."""

import csv
import io
from pathlib import Path

import pytest

from gistbench.data import Layout
from gistbench.download import open_dataset
from gistbench.errors import InputError

HEADER = ["user_id", "object_id", "object_text", "interaction_type", "interaction_time"]
ROWS = [
    ["007", "1", "Café crème, à la maison", "explicit_positive", "2024-01-31 14:05:00"],
    ["007", "122000000000000001", 'A 12" record', "implicit_positive", "2024-02-01 09:00:00"],
    ["NA", "1", "Café crème, à la maison", "implicit_negative", "2024-02-03 00:30:15"],
    ["007", "null", "Two\nlines; one text", "implicit_positive", "2024-02-01 09:00:00"],
]


def csv_text(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def save(content, name="log.csv"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def load(content, name="log.csv", **layout):
    return open_dataset(save(content, name), Layout(**layout))


def clean_digest():
    return load(csv_text(), "clean.csv").digest


def refusal(content, name="log.csv", **layout):
    with pytest.raises(InputError) as error:
        load(content, name, **layout)
    return str(error.value)


def with_column(name, values):
    at = HEADER.index(name)
    return [[*row[:at], value, *row[at + 1 :]] for row, value in zip(ROWS, values, strict=True)]


def contents(dataset):
    """Every row as (user, object, text, signal), in the order of the histories."""
    return [
        (row.user_id, row.object_id, row.object_text, row.interaction_type)
        for user in dataset.user_ids
        for row in dataset.history(user).engagements
    ]
