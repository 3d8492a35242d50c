"""The held-out figures in `explain`, the report and the other commands that read a store."""

import json
from pathlib import Path

import pytest

from gistbench.tests.known_tastes import DISLIKED, LOVED, LUKEWARM, KnownTastes
from gistbench.tests.report.pages import (
    data_of,
    everything_in,
    evidence_of,
    saved_plots,
    table_rows,
    words,
)
from gistbench.tests.standin import write_rows
from gistbench.tests.stores import THREE, predict

LIKE, SKIP = "explicit_positive", "implicit_negative"
DB = ("--results-db", "r.db")
CHESS = {f"u{u}": {"Chess videos": [f"seen{u}-{n}" for n in range(3)]} for u in range(3)}


def write_small_log(skips=True):
    """Three users who like 6 of chess. Then, held out: 3 liked, of which 2 chess, and 3 more."""
    rows = []
    for u in range(3):
        rows += [(f"u{u}", f"seen{u}-{n}", f"#chess {u}.{n}", LIKE, n) for n in range(6)]
        for n, topic in enumerate(["chess", "chess", "golf", "chess", "opera", "opera"]):
            signal = SKIP if skips and n >= 3 else LIKE
            rows.append((f"u{u}", f"secret{u}-{n}", f"#{topic} secret {u}.{n}", signal, 10 + n))
    return ("-d", write_rows("small.csv", rows), "--holdout", 0.5, "--judge", "judge")


def working(steps):
    return {s["name"]: (s["working"], s["value"] and round(s["value"], 3)) for s in steps}


def test_both_figures_are_traced_to_their_items_without_an_oracle(run, explain):
    run(*write_small_log(), *predict(CHESS))
    explanation = explain("mine")
    assert (explanation["status"], explanation["steps"]) == ("waiting", [])
    assert list(working(explanation["early_steps"])) == ["IG_P", "IS"]
    # The others like 2 x 9 items, of which 2 x 8 are about chess.
    assert working(explanation["held_out"]["steps"]) == {
        "Taste AUC": ("0.5 + (2/3 - 1/3) / 2", 0.667),
        "Identity AUC": ("0.5 + (2/3 - 16/18) / 2", 0.389),
        "Coverage": ("2/3", 0.667),
    }
    liked, passed_over, _ = explanation["held_out"]["groups"]
    assert [item["covered"] for item in liked["items"]] == [True, True, False]
    assert passed_over["items"][0] == {
        "object_id": "secret0-3",
        "text": "#chess secret 0.3",
        "covered": True,
    }
    shown = " ".join(explain("mine", text=True).split())
    assert "Held-out test, liked: 2 of 3 items covered" in shown
    assert "not covered secret0-2 #golf secret 0.2" in shown
    assert "0.5 + (2/3 - 1/3) / 2 0.667" in shown
    assert "IG_P sum of G_c / categories named 1 / 1 1.000" in shown


def test_an_unjudged_test_covers_nothing_and_misses_nothing(run, explain, server):
    server.behave = lambda call: "Hm." if call.stage == "holdout" else None
    run(*write_small_log(), *predict(CHESS), exit_code=3)
    held_out = explain("mine")["held_out"]
    assert {item["covered"] for group in held_out["groups"] for item in group["items"]} == {None}
    assert held_out["steps"] == []
    assert "the judge gave no usable answer" in explain("mine", text=True)


def test_is_sample_is_given_as_the_reason_for_no_test(run, explain, report):
    run(*THREE, "--is-sample", 1, "--mapper", "mapper")
    reasons = [one["retrieval"]["summary"] for one in explain("strong")["interests"]]
    assert reasons.count("Not tested, since --is-sample 1 did not draw its category.") == 3
    assert "no interest in its category is verified" in explain("weak", text=True)
    text = words(report())
    assert "measured on a seeded sample of at most 1 of each profile's verified categories" in text
    assert "by mapper, and recall" in text


def test_the_report_of_one_model(run, report):
    run(*write_small_log(), *predict(CHESS))
    page = report()
    assert "mine reaches 0.667 in Taste AUC." in words(page)
    assert table_rows(page, 'id="held-out"') == [
        "1 mine 0.667 0.667–0.667 3 0.389 0.389–0.389 3 0.667"
    ]
    assert "We hid from every system 50% of each user's objects" in words(page)
    assert "--holdout 0.2" not in words(page)
    assert data_of(page)["models"] == ["mine"]
    assert dict(evidence_of(page)["u0"]["texts"])["secret0-2"] == "#golf secret 0.2"


def test_a_log_with_no_negatives_has_identity_alone(run, report, explain, cli):
    run(*write_small_log(skips=False), *predict(CHESS))
    page = report()
    assert "No user has taste_auc" in words(page)
    # Chess is 3 of the 6 liked items, and 18 of the others' 24.
    assert table_rows(page, 'id="held-out"')[0].startswith("– mine n/a 0 0.375")
    assert table_rows(page, 'class="early"')[0].startswith("mine 1.000")
    assert "mine reaches 0.375 in Identity AUC" in words(report("--metric", "identity_auc"))
    assert "not measured: under 2 passed over items" in explain("mine", text=True)
    assert "use identity_auc" in cli("score", *DB).stdout
    assert "use identity_auc" in cli("compare", "mine", "mine", *DB, exit_code=2).stderr


def test_a_profile_that_saw_the_future_is_marked_and_nothing_leaks(run, report, explain, cli):
    run(*write_small_log(), *predict({"u0": {"Golf videos": ["secret0-2"]}}))
    assert explain("mine")["held_out"]["hidden_cited"] == ["secret0-2"]
    assert "saw the future" in cli("compare", "mine", "mine", *DB).stdout
    assert "secret0-2" in everything_in(report())
    page = report("--no-evidence")
    assert "mine cites held-out objects for 1 user" in words(page)
    assert "saw the future" in saved_plots(page)["spread"]
    assert "secret" not in everything_in(page)


def test_the_report_says_where_taste_contradicts_the_score(run, report):
    tastes = KnownTastes(users=8, rows_each=400)
    fixed = ("-d", tastes.write(), "--holdout", 0.2, "--judge", "judge", "--no-taxonomy")
    chances = {"all": {LOVED, LUKEWARM, DISLIKED}, "truth": {LOVED}, "opposite": {DISLIKED}}
    for name, own in chances.items():
        run(*fixed, *predict(tastes.profiles(own), name), "--is-sample", 1, "--pool-size", 60)
    page = report("--evidence-users", 0)
    assert "all leads with" in words(page)
    assert "contradicts the ranking (significantly, Holm-corrected): truth beats all" in words(page)
    assert table_rows(page, 'id="plot-taste-score"')[0].endswith("0.500 0.500–0.500")
    page = report("--evidence-users", 0, "--metric", "taste_auc")
    assert "truth leads with" in words(page)
    assert "contradicts" not in words(page)


def test_a_board_without_holdout_points_to_it_and_shows_early_figures(run, report, explain):
    run("-m", "weak", "--judge", "judge")
    page = report()
    assert "run --holdout 0.2 adds taste_auc" in words(page)
    assert table_rows(page, 'class="early"') == ["weak 0.333 1.000 4"]
    assert explain("weak")["held_out"] is None


def test_failures_and_correlations_need_no_oracle(run, cli):
    profiles = CHESS | {"u1": {"Golf videos": ["nothing"]}, "u2": {"Opera videos": []}}
    run(*write_small_log(), *predict(profiles))
    [board] = json.loads(cli("score", *DB, "--failures", "--json").stdout)["boards"]
    [failures] = board["failure_modes"]
    assert (failures["interests"], failures["reasons"]["invented_ids"]) == (3, 1)
    assert "no user has an oracle yet" in cli("score", *DB, "--failures").stdout

    # Their taste_auc is 0.5 + (2/3 - 1/3) / 2, 0.5 + (1/3 - 0) / 2 and 0.5 + (0 - 2/3) / 2.
    Path("survey.csv").write_text("user_id,stars\nu0,1\nu1,1\nu2,5\n")
    found = json.loads(cli("correlate", "survey.csv", *DB, "--json").stdout)
    assert (found["metric"], found["rho"]) == ("taste_auc", pytest.approx(-1))
    refused = cli("correlate", "survey.csv", *DB, "--metric", "score", exit_code=2)
    assert "Need 3 models" in refused.stderr
