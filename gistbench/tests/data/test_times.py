from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest

from gistbench.data import validate_dataset
from gistbench.download import open_dataset
from gistbench.errors import InputError
from gistbench.tests.data.logs import (
    HEADER,
    ROWS,
    clean_digest,
    csv_text,
    load,
    refusal,
    save,
    with_column,
)

MOMENTS = [datetime.fromisoformat(row[4]).replace(tzinfo=timezone.utc) for row in ROWS]
BERLIN = timezone(timedelta(hours=1))
SPELLINGS = {
    "iso": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000Z",
    "offset": lambda t: t.astimezone(BERLIN).isoformat(),
    "named zone": lambda t: f"{t.astimezone(BERLIN):%Y-%m-%d %H:%M:%S} CET",
    "bigquery": lambda t: f"{t:%Y-%m-%d %H:%M:%S} UTC",
    "javascript": lambda t: f"{t.astimezone(BERLIN):%a %b %d %Y %H:%M:%S} GMT+0100 (Berlin Time)",
    "goodreads": lambda t: f"{t.astimezone(BERLIN):%a %b %d %H:%M:%S %z %Y}",
    "day first": lambda t: f"{t:%d/%m/%Y %H:%M:%S}",
    "month first": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}",
    "dots": lambda t: f"{t:%d.%m.%Y, %H:%M:%S}",
    "year first": lambda t: f"{t:%Y/%m/%d %H:%M:%S}",
    "month name": lambda t: f"{t:%d %b %Y %H:%M:%S}",
    "seconds": lambda t: int(t.timestamp()),
    "float seconds": lambda t: t.timestamp(),
    "grouped seconds": lambda t: f"{int(t.timestamp()):,}",
    "milliseconds": lambda t: int(t.timestamp()) * 10**3,
    "nanoseconds": lambda t: int(t.timestamp()) * 10**9,
    "serial": lambda t: f"{t.timestamp() / 86400 + 25569:.10f}",
    "serial with a comma": lambda t: f"{t.timestamp() / 86400 + 25569:.10f}".replace(".", ","),
    "mixed": lambda t: int(t.timestamp()) if t.day == 1 else t.isoformat(),
}


def timed(*times):
    return csv_text(with_column("interaction_time", [*times, *[times[-1]] * (4 - len(times))]))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_an_instant_gives_one_digest(spelling):
    assert load(timed(*map(SPELLINGS[spelling], MOMENTS))).digest == clean_digest()


def test_fractions_of_a_second_agree_between_spellings():
    spellings = ("2020-07-04 16:08:23.438", "1593878903.438", "1593878903438")
    assert len({load(timed(time)).digest for time in spellings}) == 1


def test_a_compact_day_is_a_date():
    assert load(timed("20240131")).digest == load(timed("2024-01-31")).digest


def test_an_ambiguous_date_needs_a_flag():
    message = refusal(timed("01/01/2024", "01/02/2024"))
    assert "line 3 has 01/02/2024" in message
    assert "--day-first or --month-first" in message
    assert load(timed("01/02/2024"), day_first=True).digest == load(timed("2024-02-01")).digest
    assert load(timed("01/02/2024"), day_first=False).digest == load(timed("2024-01-02")).digest
    assert "Is --month-first right?" in refusal(timed("31/01/2024"), day_first=False)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["31/01/2024", "01/31/2024"], "mixes two orders"),
        (["24-01-31"], "the year could be first or last"),
        (["2024-01-31", "yesterday"], "line 3: interaction_time is 'yesterday', not a date"),
        (["2024-02-30"], "not a date"),
        (["2024-13-01"], "not a date"),
        (["March 2024"], "not a date"),
        (["14:05"], "not a date"),
        (["inf"], "not a date"),
        (["2024-01-31 10:00 IST"], "not a date"),
        (["2024-01-31", "17"], "line 3: interaction_time is the number 17"),
        (["1.70671E+12"], "which a spreadsheet has rounded"),
    ],
)
def test_a_time_that_is_not_certain_is_refused(times, message):
    assert message in refusal(timed(*times))


def beside_an_untimed_log(name, value):
    return pd.DataFrame([[*row[:4], value] for row in ROWS], columns=[*HEADER[:4], name])


SAVED = {
    "log.csv": lambda frame: frame.to_csv(index=False),
    "log.jsonl": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso"),
    "log.parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("file", SAVED)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("timestamp", 7),
        ("timestamp:float", 978300760.0),
        ("unixReviewTime", 978300760),
        ("created_at", ""),
        ("Datum", "31.01.2024"),
        ("watched", "Jan 31, 2024, 2:05:00 PM CET"),
        ("seen", datetime(2024, 1, 31)),
        ("t", 1706709900000),
    ],
)
def test_times_under_another_name_are_refused_until_a_flag_settles_it(file, name, value):
    content = SAVED[file](beside_an_untimed_log(name, value))
    message = refusal(content, file)
    assert f"--column interaction_time={name}" in message
    assert "--set interaction_time=none" in message
    untimed = load(csv_text([row[:4] for row in ROWS], HEADER[:4]), "untimed.csv").digest
    assert load(content, file, constants={"interaction_time": "none"}).digest == untimed
    if value:
        assert load(content, file, columns={"interaction_time": name}).digest != untimed


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("watch_time", 45000),
        ("runtime", "01:40:00"),
        ("sentiment", 0.5),
        ("Release Date", "1999-03-31"),
        ("session_id", 1706709900),
        ("year", 1999),
        ("notes", "Saw it in May"),
    ],
)
def test_other_columns_are_not_taken_for_times(name, value):
    assert load(beside_an_untimed_log(name, value).to_csv()).engagement_count == 4


def test_times_are_found_in_a_frame_a_nested_object_and_one_part_of_a_folder():
    with pytest.raises(InputError, match="interaction_time=ts"):
        validate_dataset(beside_an_untimed_log("ts", 1))
    nested = SAVED["log.jsonl"](beside_an_untimed_log("meta", {"sent": "2024-01-31"}))
    assert "interaction_time=meta.sent" in refusal(nested, "log.jsonl")
    save(csv_text(), "parts/1.csv")
    save(csv_text().replace("interaction_time", "timestamp"), "parts/2.csv")
    with pytest.raises(InputError, match=r"2\.csv has no interaction_time"):
        open_dataset("parts")


@pytest.mark.parametrize("mark", ",.")
def test_a_thousands_mark_never_changes_the_order(mark):
    message = refusal(timed("999", f"1{mark}000"))
    assert f"line 3: interaction_time is 1{mark}000, which could be 1 or 1000" in message
    for decimals in (["2", "1.125", "1.5"], ["999", "1.0000"], ["2.000", "1000.000"]):
        written = timed(*(time.replace(".", mark) for time in decimals))
        assert load(written).digest == load(timed(*map(float, decimals))).digest


@pytest.mark.parametrize(
    ("written", "iso"),
    [
        ("31/01/70 10:20:30.25", "1970-01-31 10:20:30.25"),
        ("31/01/2024 14:05:09 PM", "2024-01-31 14:05:09"),
        ("31/01/68", "2068-01-31"),
        ("2024年2月1日 9:05", "2024-02-01 09:05"),
        ("1. 2. 2024", "2024-02-01"),
        ("Feb 1, 2024 12:20:30 AM +0530", "2024-01-31 18:50:30"),
    ],
)
def test_a_date_is_read_as_written(written, iso):
    assert load(timed(written)).digest == load(timed(iso)).digest
