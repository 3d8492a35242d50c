from datetime import datetime, timedelta, timezone

import pytest

from gistbench.tests.data.logs import ROWS, clean_digest, csv_text, load, refusal, with_column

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


def test_an_unused_time_column_is_pointed_out(caplog):
    load(csv_text().replace("interaction_time", "created_at"))
    assert "--column 'interaction_time=created_at'" in caplog.text


def test_a_thousands_mark_never_changes_the_order_in_silence(caplog):
    assert "line 3: interaction_time is 1,000, which could be 1 or 1000" in refusal(
        timed("999", "1,000")
    )
    assert load(timed("2", "1,125", "1,5")).digest == load(timed(2, 1.125, 1.5)).digest
    assert not caplog.text
    load(timed("999", "1.000"))
    assert "which could be 1 or 1000" in caplog.text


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
