"""`run --rename-ids`: the model sees fresh ids, and the store has the real ones."""

import json
import re

import pytest

from gistbench.profilers.llm import FreshIds
from gistbench.records.engagement import Engagement, History
from gistbench.tests.standin import profile, write_log
from gistbench.tests.stores import THREE, evidence, findings_of

STRONG = ("-m", "strong", "--judge", "judge")
RENAMED = "strong[ids=renamed]"


def history(ids):
    return History("u", [Engagement("u", id_, "text", "explicit_positive") for id_ in ids])


def test_the_model_sees_no_real_id_and_the_evidence_is_the_same(run, server):
    run(*THREE)
    server.calls.clear()
    run(*THREE, "--rename-ids")
    shown = [id_ for call in server.calls for id_, _ in call.items]
    assert shown and all(re.fullmatch(r"[a-z]\d{5}", id_) for id_ in shown)
    # The judge's replies are reused.
    assert {call.stage for call in server.calls} == {"extract", "taste"}
    found = evidence()
    for model in ("strong", "weak"):
        assert found[f"{model}[ids=renamed]", "u0"] == found[model, "u0"]


def test_prose_and_bracketed_ids_are_mapped_back_and_a_real_id_counts_as_invented(run, server):
    def behave(call):
        if call.stage == "extract":
            first, second = call.items[0][0], call.items[1][0]
            ids = [f"[{first}]", second, "chess-0-2", "[chess-0-3]"]
            return json.dumps([{"interest": "Chess", "item_ids": ids, "brief_rationale": first}])
        return None

    server.behave = behave
    run(*STRONG, "--rename-ids")
    chess = findings_of(RENAMED, "u0")["Chess"]
    assert [cited.object_id for cited in chess.citations] == ["chess-0-0", "chess-0-1"]
    assert chess.invented_ids == ["chess-0-2 (not shown)", "[chess-0-3] (not shown)"]
    assert chess.rationale == "chess-0-0"


def test_compare_measures_what_memory_of_ids_is_worth(run, server, cli):
    def from_memory(call):
        """It reads no text, and knows only what each real id is about."""
        if call.model == "reciter" and call.stage == "extract":
            return json.dumps([one for one in profile(call) if "-" in one["item_ids"][0]])
        return None

    write_log(users=8)
    server.behave = from_memory
    run(*THREE, "-m", "reciter")
    run(*STRONG, "-m", "reciter", "--rename-ids")

    def gap(model):
        line = ("compare", model, f"{model}[ids=renamed]", "--results-db", "r.db", "--json")
        return json.loads(cli(*line).stdout)["difference"]

    assert gap("strong") == 0
    assert gap("reciter") == pytest.approx(1)


def test_fresh_ids_are_distinct_from_each_other_and_from_the_real_ones():
    ids = [str(n) for n in range(6000)]  # enough for several hashes to collide
    taken = FreshIds(history(["0"]), 1).history.engagements[0].object_id
    fresh = list(FreshIds(history([*ids, taken]), 1).history.objects)
    assert len(fresh) == 6001 and taken not in fresh


def test_a_fresh_id_depends_on_the_object_and_the_seed_alone():
    def last(ids, seed):
        return FreshIds(history(ids), seed).history.engagements[-1].object_id

    assert last(["b"], 1) == last(["a", "b", "c", "b"], 1) != last(["b"], 2)


def test_the_study_of_a_store_keeps_the_setting(run, cli):
    run(*STRONG, "--rename-ids")
    assert "rename_ids = true" in cli("study", "--from-store", "r.db").stdout


@pytest.mark.parametrize(
    ("model", "label"),
    [("strong", "control:random"), ("strong", "Baseline:mine"), ("baseline:keywords", "control:x")],
)
def test_a_label_cannot_pass_a_model_off_as_a_built_in_one(run, server, model, label):
    assert "off as a built-in" in run("-m", model, "--label", label, exit_code=2).stderr
    assert not server.calls
