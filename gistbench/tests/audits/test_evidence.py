from pathlib import Path

import pytest

from gistbench.tests.standin import StandIn, error, write_rows
from gistbench.tests.stores import THREE, predict

STORE = ("evidence", "--results-db", "r.db")


@pytest.fixture
def history(run, server):
    """Run `strong` on one user, given (watched, skipped) by topic. It cites no skip."""

    def make(*options, negative="implicit_negative", **topics):
        rows = [
            ("u", f"{name}-{signal}-{n}", f"#{name} {signal} {n}", signal)
            for name, counts in topics.items()
            for signal, count in zip(("implicit_positive", negative), counts, strict=True)
            for n in range(count)
        ]
        write_rows("log.csv", rows)
        run("-m", "strong", "--judge", "judge", *options)
        server.calls.clear()
        return (*STORE, "--base-url", server.url)

    return make


def counts(result, model=0):
    row = result["models"][model]
    return [row[key] for key in ("verified", "over_limit", "contested", "unjudged")]


def test_a_topic_skipped_30_times_and_watched_3_is_flagged(history, audit, cli):
    # The user skips 37 of 80. Jazz is over the limit too, but is skipped less than that.
    command = history(chess=(3, 30), jazz=(30, 4), baking=(10, 3))
    before = Path("r.db").read_bytes()
    result = audit(*command)
    assert counts(result) == [3, 2, 1, 0]
    assert result["models"][0]["contested_share"] == 1 / 3
    assert result["contested"] == [
        {
            "user_id": "u",
            "interest": "Chess videos",
            "models": ["strong"],
            "positives": 3,
            "negatives": 30,
            "negative_share": 30 / 33,
            "user_negative_share": 37 / 80,
            "negative_ids": [f"chess-implicit_negative-{n}" for n in range(30)],
        }
    ]
    shown = cli("audit", *command)
    assert "Chess videos 3 30 90.9% 46.2% strong" in " ".join(shown.stdout.split())
    assert "takes 3 to 6 calls to judge" in shown.stderr
    assert Path("r.db").read_bytes() == before


def test_an_embedded_judge_flags_it_too(history, audit):
    history("--judge", "builtin:lexical", chess=(3, 30), jazz=(30, 0))
    assert "Chess videos" in [one["interest"] for one in audit(*STORE)["contested"]]


def test_dislikes_have_their_own_limit(history, audit):
    command = history(chess=(3, 3), jazz=(3, 2), baking=(20, 0), negative="explicit_negative")
    assert counts(audit(*command)) == [3, 1, 1, 0]


def test_skipping_at_the_users_own_rate_is_not_contested(history, audit):
    assert counts(audit(*history(chess=(4, 8), jazz=(3, 6)))) == [2, 2, 0, 0]


def test_positives_are_read_only_where_they_can_matter_and_once(history, audit, run, server):
    command = history(chess=(3, 30), jazz=(30, 4), baking=(10, 3))
    audit(*command)
    about_positives = [call.interests for call in server.calls if "positive" in call.work]
    assert (len(server.calls), about_positives) == (4, [["Chess videos"]])
    run("-m", "middling")
    server.calls.clear()
    assert audit(*command)["contested"][0]["models"] == ["strong", "middling"]
    assert server.calls == []


def test_uncited_positives_clear_an_interest_and_end_the_search(history, audit, run, server):
    command = history("--max-history", 3, chess=(250, 5), jazz=(200, 20))
    assert counts(audit(*command)) == [1, 1, 0, 0]
    assert len(server.calls) == 2  # the negatives, and the first of three batches of positives


def test_a_user_with_too_few_negatives_takes_no_call(history, audit, server):
    assert counts(audit(*history(chess=(3, 3), jazz=(9, 0)))) == [2, 0, 0, 0]
    assert server.calls == []


@pytest.mark.parametrize("side", ["negative", "positive"])
@pytest.mark.parametrize("reply", [lambda: "Hmm.", lambda: error(500, "down")])
def test_unjudged_is_not_uncontested_and_is_asked_again(history, audit, server, side, reply):
    command = history(chess=(3, 30), tennis=(3, 30), jazz=(30, 0))
    server.behave = lambda call: reply() if "Chess" in call.work and side in call.work else None
    result = audit(*command, "--retries", 0, exit_code=3)
    assert (counts(result), result["models"][0]["contested_share"]) == ([3, 1, 1, 1], 0.5)
    server.behave = lambda call: None
    assert counts(audit(*command)) == [3, 2, 2, 0]


def test_items_cited_for_more_than_two_interests(run, audit, server):
    ids = [f"chess-0-{n}" for n in range(4)]
    run(*predict({"u0": {"Chess": ids, "Games": ids[:2], "Boards": ids[:1]}}), "--judge", "judge")
    [row] = audit(*STORE, "--base-url", server.url)["models"]
    assert (row["cited_items"], row["overcited_items"], row["overcited_rate"]) == (4, 1, 0.25)


def test_users_are_sampled_and_a_budget_holds(run, audit, server, cli):
    run(*THREE)
    server.calls.clear()
    command = (*STORE, "--base-url", server.url)
    estimate = cli("audit", *command, "--dry-run", "--price", "1,1").stdout
    assert "4 users takes 16 to 32 calls" in estimate
    assert "$" in estimate
    assert server.calls == []
    assert [row["users"] for row in audit(*command, "-n", 1)["models"]] == [1, 1, 1]
    cli("audit", *command, "--max-calls", 2, exit_code=3)
    assert len(server.calls) == 4 + 2
    audit(*command)
    assert len(server.calls) == 16


def test_the_boards_judge_is_asked_with_its_settings_and_only_where_told(
    history, audit, cli, server, monkeypatch
):
    history("--judge-max-tokens", 321, chess=(3, 30), jazz=(30, 0))
    with StandIn() as elsewhere:
        monkeypatch.setenv("OPENAI_BASE_URL", elsewhere.url)
        monkeypatch.setenv("OPENAI_API_KEY", "for-elsewhere")
        assert f"last reached at {server.url}" in cli("audit", *STORE, exit_code=2).stderr
        assert audit(*STORE, "--judge-base-url", server.url)["judge"] == "judge[max_tokens=321]"
    assert elsewhere.calls == []
    assert {call.model for call in server.calls} == {"judge"}
    assert all(321 in call.body.values() for call in server.calls)
    assert "for-elsewhere" not in str([dict(call.headers) for call in server.calls])


def test_a_self_judged_board_needs_a_judge_and_an_imported_one_is_refused(history, audit, cli):
    command = history("--judge", "self", chess=(3, 30), jazz=(30, 0))
    assert "needs one judge" in cli("audit", *command, exit_code=2).stderr
    assert counts(audit(*command, "--judge", "other")) == [2, 1, 1, 0]
    cli("export", "--results-db", "r.db", "-o", "out")
    cli("import", "out", "--results-db", "r.db")
    assert "was imported" in cli("audit", *command, "--board", 2, exit_code=2).stderr
