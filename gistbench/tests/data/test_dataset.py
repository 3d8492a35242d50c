import pickle
import random

import pandas as pd
import pytest

from gistbench.data import Dataset, load_dataset, sample_users, validate_dataset
from gistbench.data.loading import Log
from gistbench.sampling import draw_by_block
from gistbench.schema import DATASET_CONFIGS, Engagement
from gistbench.tests.data.logs import (
    HEADER,
    ROWS,
    clean_digest,
    contents,
    csv_text,
    load,
    refusal,
    save,
    with_column,
)


def frame(users=30, objects=7):
    rows = [
        (user, 100 + item, f"text {item}", "implicit_positive", item)
        for user in range(users)
        for item in range(objects)
    ]
    return pd.DataFrame(rows, columns=HEADER)


def test_a_history_is_newest_first():
    dataset = load(csv_text())
    assert dataset.user_ids == ["007", "NA"]
    assert (dataset.engagement_count, dataset.object_count) == (4, 3)
    assert dataset.history_length("007") == 3
    assert dataset.history("007").engagements == [
        Engagement("007", "null", "Two\nlines; one text", "implicit_positive", 1706778000),
        Engagement("007", "122000000000000001", 'A 12" record', "implicit_positive", 1706778000),
        Engagement("007", "1", "Café crème, à la maison", "explicit_positive", 1706709900),
    ]


def test_times_compare_as_numbers_and_untimed_rows_are_oldest():
    history = load(csv_text(with_column("interaction_time", ["", 9, 1, 10]))).history("007")
    assert [row.interaction_time for row in history.engagements] == [10, 9, None]


def test_the_digest_ignores_row_order_only_where_no_history_changes():
    assert load(csv_text([ROWS[at] for at in (2, 3, 1, 0)])).digest == clean_digest()
    assert load(csv_text([ROWS[at] for at in (0, 3, 2, 1)])).digest != clean_digest()


@pytest.mark.parametrize(
    ("at", "value"), list(enumerate(["7", "2", "Tea", "implicit_positive", "2024-01-30"]))
)
def test_every_column_enters_the_digest(at, value):
    changed = [*ROWS[0][:at], value, *ROWS[0][at + 1 :]]
    assert load(csv_text([changed, *ROWS[1:]])).digest != clean_digest()


def test_the_digest_is_pinned_because_stores_hold_it():
    newest_first = load(csv_text([ROWS[at] for at in (2, 1, 3, 0)])).digest
    assert newest_first[:16] == "7d9713979616998e"
    assert load(csv_text()).stored_digests == {clean_digest(), newest_first}


def test_a_frame_with_integer_ids_equals_its_file_and_is_left_alone():
    df = frame()
    before = df.copy()
    dataset = Dataset.from_frame(df, "mine")
    pd.testing.assert_frame_equal(df, before)
    assert dataset.digest == load(df.to_csv()).digest
    assert dataset.user_ids[:3] == ["0", "1", "10"]


def test_frame_columns_of_any_type_are_read():
    df = pd.DataFrame(ROWS, columns=HEADER)
    df["object_id"] = pd.Series([1.0, 122000000000000001, "1", "null"], dtype=object)
    df["interaction_type"] = df["interaction_type"].astype("category")
    df["interaction_time"] = pd.to_datetime(df["interaction_time"], utc=True).dt.tz_convert("CET")
    assert Dataset.from_frame(df, "mine").digest == clean_digest()


def test_a_loaded_frame_keeps_ids_as_text_and_knows_its_config():
    rows = [[*row, "kuairec"] for row in ROWS]
    df = load_dataset(save(csv_text(rows, [*HEADER, "dataset_config"])))
    assert list(df.columns) == HEADER
    assert df["user_id"].tolist() == ["007", "007", "NA", "007"]
    assert Dataset.from_frame(df, "x").digest == clean_digest()
    assert Dataset.from_frame(df[df.user_id == "007"], "x").config == DATASET_CONFIGS["kuairec"]
    df.loc[0, "interaction_type"] = "explicit_negative"
    assert "explicit_negative" in Dataset.from_frame(df, "x").config.signals


def test_a_local_synthetic_csv_is_not_the_official_split():
    dataset = load(csv_text(ROWS[:2]), "synthetic.csv")
    assert (dataset.name, dataset.official) == ("synthetic", False)
    assert dataset.config.object_name == "item"
    assert dataset.config.signals == ("explicit_positive", "implicit_positive")


def test_users_are_sampled_by_the_references_rule():
    ids = sorted(map(str, range(30)))
    expected = sorted(random.Random(7).sample(ids, 5))
    dataset = Dataset.from_frame(frame(), "x")
    assert sample_users(frame(), 5, 7) == dataset.sample_users(5, 7) == expected
    assert sample_users(frame()) == dataset.sample_users(0, 7) == ids


def test_the_object_sample_ignores_row_order():
    df = frame(objects=40)
    df.loc[3, "object_text"] = "a second text"
    one, other = (Dataset.from_frame(rows, "x") for rows in (df, df[::-1]))

    def sample(dataset, n, seed):
        return dataset.objects_at(draw_by_block(dataset.object_hashes, n, "pool", seed))

    assert sample(one, 10, 1) == sample(other, 10, 1) != sample(one, 10, 2)
    everything = sample(one, 1000, 1)
    assert everything == sample(other, 1000, 1) != sorted(everything)
    assert len(dict(everything)) == len(everything) == 40
    assert dict(everything)["103"] == "a second text"


def test_a_selection_of_rows_is_a_dataset():
    whole = load(csv_text())
    part = Dataset(Log(whole.rows[whole.rows.object_id != "1"]), "part")
    assert (part.user_ids, part.object_count) == (["007"], 2)
    assert part.digest == load(csv_text([ROWS[1], ROWS[3]])).digest


def test_a_dataset_survives_pickling():
    dataset = load(csv_text())
    assert contents(pickle.loads(pickle.dumps(dataset))) == contents(dataset)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda df: df.drop(columns="object_text"), "missing the required column object_text"),
        (lambda df: df[:0], "is empty"),
        (lambda df: df.assign(interaction_type="like"), "row 0: interaction_type is 'like'"),
        (lambda df: df.assign(user_id=df.user_id.where(df.index != 4)), "row 4: user_id is empty"),
        (lambda df: df.assign(object_id=1.22e17), r"1.22e\+17, which .* has rounded"),
        (lambda df: df.assign(object_id=(df.object_id + 2**25).astype("float32")), "rounded"),
    ],
)
def test_a_frame_that_cannot_be_run_is_a_value_error(spoil, message):
    with pytest.raises(ValueError, match=message):
        validate_dataset(spoil(frame()))


def test_a_dataset_without_a_positive_signal_is_refused():
    rows = with_column("interaction_type", ["implicit_negative"] * 4)
    assert "no positive signal" in refusal(csv_text(rows))
