import json

from gistbench.tests.data.logs import clean_digest, csv_text, save


def test_the_figures(cli):
    report = json.loads(cli("inspect", save(csv_text()), "--json").stdout)
    assert {
        key: report[key] for key in ("users", "objects", "engagements", "signals", "digest")
    } == {
        "users": 2,
        "objects": 3,
        "engagements": 4,
        "signals": {"explicit_positive": 1, "implicit_positive": 2, "implicit_negative": 1},
        "digest": clean_digest(),
    }
    text = cli("inspect", "log.csv").stdout
    assert "50.0%  implicit_positive" in text
    assert "median 2" in text
    assert "at most 3 implicit_negative" in text
    assert "1 user with too few positives to meet the evidence rule (such as 'NA')" in text


def test_the_findings(cli):
    rows = [
        ["a", "1", "one", "explicit_positive", 1],
        ["a", "1", "one", "explicit_positive", 1],
        ["a", "2", "two", "explicit_positive", 2],
        ["a", "2", "two", "implicit_negative", 3],  # the explicit signal still speaks
        ["b", "1", "one", "explicit_positive", 1],
        ["b", "2", "deux", "explicit_positive", 2],
        ["b", "2", "deux", "explicit_negative", 3],  # the later one speaks, leaving one positive
        ["b", "3", "one", "implicit_negative", ""],
        ["b", "4", "", "implicit_negative", 4],
        ["b", "5", "x" * 2001, "implicit_negative", 5],
        ["b", "6", "six\nb,7,seven,implicit_negative", "implicit_negative", 6],
    ]
    report = json.loads(cli("inspect", save(csv_text(rows)), "--json").stdout)
    assert {finding["kind"]: finding["count"] for finding in report["findings"]} == {
        "duplicate_rows": 1,
        "conflicting_signals": 2,
        "users_below_rule": 1,
        "empty_texts": 1,
        "long_texts": 1,
        "rows_inside_texts": 1,
        "changing_texts": 1,
        "shared_texts": 2,
        "few_objects": 6,
        "untimed_rows": 1,
    }


def test_a_sound_log_has_no_findings(cli):
    rows = [["a", item, f"text {item}", "implicit_positive", item] for item in range(50)]
    assert "Found nothing" in cli("inspect", save(csv_text(rows))).stdout
