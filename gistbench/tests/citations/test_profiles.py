"""`cite --results-db`."""

import json
from pathlib import Path

import pytest
from pytest import approx

from gistbench.citations.profiles import PassageSelector
from gistbench.records.engagement import Engagement, History
from gistbench.records.evidence import Citation, Finding
from gistbench.store.citation_ratings import citation_note, citation_quality, load_citation_ratings
from gistbench.store.database import Database
from gistbench.tests.citations.conftest import judge

STORE = ("--results-db", "r.db")
CHESS = ["chess-0-0", "chess-0-1", "chess-0-2"]
PROFILE = {
    "Chess videos": CHESS,
    "Baking videos": ["chess-0-0"],
    "Rowing videos": ["nowhere"],
    "Opera videos": [],
}
SWAPPED, INVENTED = (0.06935712 / 2 - 0.01090173) / 2, 0.05845539 / 2
MEAN = (1 + SWAPPED + INVENTED + 0) / 4


@pytest.fixture
def store(run):
    """The model `mine`, with `PROFILE` for u0 and nothing for the other three users."""

    def make(profile=PROFILE):
        interests = [{"interest": name, "item_ids": ids} for name, ids in profile.items()]
        rows = [{"user_id": f"u{n}", "interests": [] if n else interests} for n in range(4)]
        Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))
        run("--predictions", "p.jsonl", "-m", "mine", "--judge", "judge")

    make()
    return make


def read(reader, *arguments):
    with Database("r.db") as db:
        return reader(db, 1, *arguments)


def test_each_interest_is_rated_and_silence_gains_nothing(store, cite, server, log):
    log.unlink()
    (found,) = cite(*STORE, "-o", "out.json").json["systems"]
    assert (found["response_rating"], found["statement_rating"]) == approx((MEAN / 4, MEAN))
    assert found["invalid_citations"] == 1
    assert (len(server.stages("edit")), server.stages("attribute")) == (2, [])
    assert read(citation_quality) == {"mine": approx(MEAN / 4)}

    ratings = read(load_citation_ratings, "mine", "u0")
    assert [rated.rating for rated in ratings.values()] == approx([1, SWAPPED, INVENTED, 0])
    assert [(edit.object_id, edit.phrase) for n in (1, 2) for edit in ratings[n].edits] == [
        ("chess-0-0", "misleading"),
        ("baking-0-0", "needed evidence was missed"),
        ("nowhere", "misleading (not in the history)"),
    ]
    assert json.loads(Path("out.json").read_text())[0]["citations"] == CHESS


def test_stored_ratings_are_not_bought_again(store, cite, server):
    cite(*STORE, "--max-calls", 1, exit_code=3)
    found = cite(*STORE).json
    assert cite(*STORE, "--call-cache", "empty.cache").json == found
    assert len(server.stages("edit")) == 2
    cite(*STORE, "--fresh")
    assert len(server.stages("edit")) == 4


def test_a_board_shows_one_rater_at_a_time(store, cite):
    cite(*STORE)
    cite(*STORE, "--cited")
    assert read(citation_quality) == {"mine": approx((1 + SWAPPED + INVENTED) / 3 / 4)}
    assert "scenario:cited" in read(citation_note)
    assert "other settings are kept" in read(citation_note)
    cite(*STORE)
    assert read(citation_quality) == {"mine": approx(MEAN / 4)}


def test_replacing_a_profile_drops_its_ratings(store, cite):
    cite(*STORE)
    store({"Chess videos": CHESS})
    assert read(load_citation_ratings, "mine", "u0") == {}
    assert cite(*STORE).json["systems"][0]["response_rating"] == 1 / 4


def test_a_profile_is_not_rated_by_its_zeros_alone(store, cite, server):
    server.behave = lambda call: "?"
    assert cite(*STORE, exit_code=3).json["systems"][0]["unjudged_responses"] == 1
    server.behave = lambda call: "?" if "Baking" in call.work else judge(call)
    (found,) = cite(*STORE, exit_code=3).json["systems"]
    assert (found["unjudged"], found["statement_rating"]) == approx((1, (1 + INVENTED) / 3))
    server.behave = judge
    assert cite(*STORE).json["systems"][0]["statement_rating"] == approx(MEAN)


def test_ratings_show_beside_scores_that_they_do_not_move(run, cite, cli, scores):
    run("-m", "strong", "-m", "middling", "-m", "weak", "--judge", "judge")
    before = {name: row["score"] for name, row in scores().items()}
    cite(*STORE, "-m", "weak", "-n", 2)
    cite(*STORE, "-m", "strong")
    assert "rated on different users" in read(citation_note)
    found = cite(*STORE).json
    assert [system["system"] for system in found["systems"]] == ["strong", "middling", "weak"]
    assert len(found["comparisons"]) == 3
    assert {name: row["score"] for name, row in scores().items()} == before
    assert f"{read(citation_quality)['weak']:.3f}" in cli("score", *STORE).stdout


def test_the_embedded_judge_rates_interests(store, cli):
    cli("cite", *STORE, "--judge", "builtin:lexical")
    ratings = read(load_citation_ratings, "mine", "u0")
    assert [rated.rating for rated in ratings.values()] == approx([1, SWAPPED, INVENTED, 0])
    assert "approximate" in read(citation_note)


def as_responses(texts, name, cited, seen=None):
    rows = [Engagement("u", f"o{n}", text, "explicit_positive") for n, text in enumerate(texts)]
    finding = Finding(name, [Citation(f"o{n}", "explicit_positive", texts[n]) for n in cited])
    return PassageSelector(History("u", rows)).as_responses([finding], seen)[0]


def test_a_prompt_is_bounded():
    response, object_ids = as_responses([f"chess {'x' * 900}"] * 200, "Chess", range(100))
    cited = response.statements[0].citations
    assert (len(cited), len(response.passages)) == (30, 40)
    assert {len(passage.text) for passage in response.passages.values()} == {400}
    assert all((int(id_[1:]) < 100) == (n in cited) for n, id_ in object_ids.items())


def test_uncited_items_are_the_nearest_that_the_model_saw():
    texts = ["Sicilian gambit", *["Apple pie"] * 20, "Chess clocks", "Evans gambit"]
    assert {"o21", "o22"} < set(as_responses(texts, "Chess", [0]).object_ids.values())
    assert set(as_responses(texts, "Chess", [0], seen=3).object_ids.values()) == {"o0", "o1", "o2"}
    assert len(as_responses(["", "1"], "?", [0]).object_ids) == 2
