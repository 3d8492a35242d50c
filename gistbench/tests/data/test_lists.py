"""A list of ids is a row for each element."""

import io
import json

import pandas as pd
import pyarrow as pa
import pytest

from gistbench.data import Dataset, Layout
from gistbench.data.loading import batch_log, log_request
from gistbench.files import expansion
from gistbench.files.batches import Batch
from gistbench.tests.data.logs import contents, load, refusal

SEEN = "implicit_positive"
VIEWS = {"constants": {"interaction_type": SEEN}}
CARTS = [
    {
        "user_id": "a",
        "items": [{"id": "1", "name": "Shoes"}, {"id": "2"}, {"id": "3", "name": "Tea"}],
    },
    {"user_id": "b", "items": [{"id": "1", "name": "Shoes"}]},
]
IN_CARTS = {**VIEWS, "columns": {"object_id": "items.id", "object_text": "items.name"}}
PARALLEL = [
    {"user_id": "a", "object_id": ["1", "2", "3"], "object_text": ["Shoes", "", "Tea"]},
    {"user_id": "b", "object_id": ["1"], "object_text": ["Shoes"]},
]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def from_table(records, layout):
    batch = Batch.of_table(pa.Table.from_pylist(records), "x", log_request(Layout(**layout)))
    return Dataset(batch_log(batch, "x", Layout(**layout)), "x")


def from_frame(frame, layout):
    return Dataset.from_frame(frame, "x", layout=Layout(**layout))


READERS = {
    "lines": lambda records, layout: load(lines(*records), "x.jsonl", **layout),
    "wrapped": lambda records, layout: load(json.dumps({"rows": records}), "x.json", **layout),
    "parquet": lambda records, layout: load(pd.DataFrame(records).to_parquet(), "x.pq", **layout),
    "hub": from_table,
    "frame": lambda records, layout: from_frame(pd.DataFrame(records), layout),
    "frame of arrays": lambda records, layout: from_frame(
        pd.read_parquet(io.BytesIO(pd.DataFrame(records).to_parquet())), layout
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("records", "layout"), [(CARTS, IN_CARTS), (PARALLEL, VIEWS)])
def test_parallel_lists_stay_together(reader, records, layout):
    assert [row[:3] for row in contents(READERS[reader](records, layout))] == [
        ("a", "1", "Shoes"),
        ("a", "2", ""),
        ("a", "3", "Tea"),
        ("b", "1", "Shoes"),
    ]


def test_lists_within_lists():
    orders = [
        {
            "time": 1,
            "items": [{"id": 1, "tags": ["red", "wool"], "stars": 5}, {"id": 2, "tags": ["tin"]}],
        },
        {"time": 2, "items": [{"id": 3, "tags": ["oak"], "stars": 1}]},
    ]
    columns = {"object_id": "orders.items.id", "interaction_time": "orders.time"}
    dataset = load(
        lines({"user_id": "a", "orders": orders}),
        "x.jsonl",
        columns=columns,
        text_columns=["orders.items.tags"],
        rating_column="orders.items.stars",
    )
    assert contents(dataset) == [
        ("a", "3", "oak", "explicit_negative"),
        ("a", "2", "tin", SEEN),
        ("a", "1", "red, wool", "explicit_positive"),
    ]


def test_the_words_of_one_object_are_not_shared_out():
    record = {"user_id": ["a", "b"], "object_id": 1, "object_text": ["red", "wool"]}
    other = record | {"user_id": "c", "object_id": [1]}
    rows = contents(load(lines(record, other), "x.jsonl", **VIEWS))
    assert rows == [(user, "1", "red, wool", SEEN) for user in "abc"]


def test_lists_of_unequal_length_are_refused():
    content = lines(PARALLEL[1], PARALLEL[0] | {"object_text": ["Shoes", "Tea"]})
    message = refusal(content, "x.jsonl", **VIEWS)
    assert "line 2: object_id lists 3 values, and object_text 2 values" in message


def test_an_empty_list_is_an_incomplete_row():
    content = lines(*CARTS, {"user_id": "c", "items": []})
    assert "line 3: items.id is empty" in refusal(content, "x.jsonl", **IN_CARTS)
    dropped = load(content, "x.jsonl", **IN_CARTS, skip_incomplete=True).counts.dropped
    assert dropped == {"items.id is empty": 1, "items.name is empty": 1}


def test_a_list_in_a_csv_is_refused():
    content = pd.DataFrame(PARALLEL).to_csv(index=False)
    assert "line 2: object_id is \"['1', '2', '3']\", a list" in refusal(content, **VIEWS)


def test_a_text_that_a_long_list_repeats_counts_towards_the_limit(monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_VALUE_BYTES", 0)
    record = {"user_id": "a", "object_id": [1] * 2000, "object_text": "x" * 5000}
    assert "expands to more than" in refusal(lines(record), "x.jsonl", **VIEWS)
