"""What the report says of unfinished users, and which warnings outlive their cause."""

import re

from gistbench.tests.report.pages import table_rows, words
from gistbench.tests.standin import answer, completion, error, write_log
from gistbench.tests.stores import THREE, predict

DB = ("--results-db", "r.db")


def warnings_of(page):
    listed = re.search('class="warnings">(.*?)</ul>', page, re.DOTALL)
    return [words(item) for item in listed[1].split("</li>")[:-1]] if listed else []


def failing(model, users):
    """Every call of this model fails for these users, by their numbers."""

    def behave(call):
        fails = call.model == model and any(f"clip {n}." in call.work for n in users)
        return error(500, "down") if fails else None

    return behave


def test_failed_calls_are_counted_until_their_users_are_finished(run, server, report, scores):
    log = ("-d", write_log("eight.csv", users=8))
    server.behave = failing("weak", range(5))
    run(*THREE, *log, "--retries", 0, exit_code=3)
    page = report()
    assert "Model Pool removed Unfinished Tokens" in words(page)
    assert [row.split()[2] for row in table_rows(page, "How the runs went")] == ["0", "0", "5"]
    assert scores()["weak"]["unfinished_users"] == 5
    assert "Unfinished: 5 users of weak." in words(page)
    assert "The last run of strong, middling, weak is recorded as incomplete." in warnings_of(page)
    assert "The runs gave 5 warnings" in report("--no-evidence")

    server.behave = failing("weak", [1])
    run(*THREE, *log, "--retries", 0, exit_code=3)
    page = report()
    assert "Unfinished: 1 user of weak." in words(page)
    assert set(re.findall(r"User (\w+) is unfinished", " ".join(warnings_of(page)))) == {"u1"}

    server.behave = lambda call: None
    run(*THREE, *log)
    assert scores()["weak"]["unfinished_users"] == 0
    for page in (report(), report("--no-evidence")):
        assert warnings_of(page) == []
        assert "Unfinished:" not in page


def test_another_models_run_hides_no_failure_and_removal_does(three, run, server, report, cli):
    server.behave = failing("weak-2", range(4))
    run("-m", "weak-2", "--retries", 0, exit_code=3)
    server.behave = failing("strong-2", [2])
    run("-m", "strong-2", "--retries", 0, exit_code=3)
    run("-m", "middling-2")
    page = report()
    assert "Unfinished: 1 user of strong-2 and 4 users of weak-2." in words(page)
    assert "The last run of strong-2 is recorded as incomplete." in warnings_of(page)
    cli("store", "forget", *DB, "--user", "u2", "--yes")
    assert "Unfinished: 3 users of weak-2." in words(report())
    cli("store", "remove", *DB, "-m", "weak-2", "--yes")
    assert "Unfinished:" not in report()


def test_a_failure_does_not_come_back_when_its_user_goes_out_of_date(three, run, server, scores):
    server.behave = failing("weak-2", [3])
    run("-m", "weak-2", "--retries", 0, exit_code=3)
    server.behave = lambda call: None
    run("-m", "weak-2")
    run("-m", "weak-2", "--fresh", "-n", 1)
    assert [scores()["weak-2"][key] for key in ("users", "unfinished_users")] == [1, 0]


def test_a_warning_of_progress_goes_with_the_next_run(three, run, report, explain):
    profiles = {f"u{n}": {"Chess videos": ["chess-0-0"]} for n in range(4)}
    run(*predict(profiles))
    edited = {user: {} for user in profiles}
    run(*predict(edited), "-n", 1)
    assert "has moved on" in warnings_of(report())[0]
    assert explain("mine", "u1")["status"] == "missing"
    assert "out of date" in explain("mine", "u1")["notes"][0]
    run(*predict(edited), "--precision", 0.001)
    assert [warning[:31] for warning in warnings_of(report())] == [
        "Precision 0.001 was not reached"
    ]
    run(*predict(edited))
    assert warnings_of(report()) == []


def test_a_warning_of_results_stands_until_they_are_replaced(three, run, server, report):
    def cut(call):
        return (
            completion(call, answer(call)[:-9], finish="length")
            if call.stage == "extract"
            else None
        )

    server.behave = cut
    run("-m", "weak-2", "--max-tokens", 50)
    run("-m", "weak-2", "--max-tokens", 50)
    assert any("cut off" in warning for warning in warnings_of(report()))
    server.behave = lambda call: None
    run("-m", "weak-2", "--max-tokens", 50, "--fresh")
    assert warnings_of(report()) == []
