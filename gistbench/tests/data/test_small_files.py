"""Oracle, taxonomy and prediction files."""

import asyncio
import json
import pickle

import pytest

from gistbench.errors import InputError
from gistbench.profilers.predictions import PredictionsProfiler
from gistbench.records import oracle as oracle_module
from gistbench.records.engagement import History
from gistbench.records.taxonomy import OFFICIAL_SIGNATURE, Taxonomy
from gistbench.schema import Interest, Oracle
from gistbench.seeds import digest
from gistbench.tests.data.logs import save

PREDICTED = [
    {"user_id": 7, "interests": [{"interest": "Jazz piano", "item_ids": ["007", 12, 13.0]}]},
    {"user_id": "NA", "interests": []},
]


def predictions(records):
    return PredictionsProfiler.from_file(save("\n".join(map(json.dumps, records)), "p.jsonl"))


def profile(profiler, user):
    (extraction,) = asyncio.run(profiler.profile(History(user, [])))
    return extraction


def test_an_oracle_as_people_save_it():
    content = '{"Oracle": {" 007": ["2", 1.0, 2], "NA": []}}'.encode("utf-16")
    assert Oracle.from_file(save(content, "o.json")).category_ids == {"007": {1, 2}, "NA": set()}


def test_an_oracle_of_names_round_trips():
    Oracle({"u": ["jazz", "1984"]}, taxonomy="none", judge="j", models=["m"]).to_file("o.json", "d")
    read = Oracle.from_file("o.json")
    assert read.category_ids == {"u": {"jazz", "1984"}}
    assert (read.dataset, read.taxonomy, read.judge, read.models) == ("d", "none", "j", ["m"])


def test_the_official_oracle_is_known_by_its_content(monkeypatch):
    monkeypatch.setattr(oracle_module, "_OFFICIAL_DIGEST", digest({"1": [2, 5], "2": [3]}))
    resaved = save('{"oracle": {"2": ["3"], "1": [5, 2]}}', "o.json")
    assert Oracle.from_file(resaved).taxonomy == OFFICIAL_SIGNATURE
    assert Oracle.from_file(save('{"oracle": {"2": [3]}}', "o.json")).taxonomy is None


def test_oracles_of_two_taxonomies_do_not_merge():
    ours = Oracle({"u": [1]}, taxonomy="default@1")
    assert ours.merge(Oracle({"u": [2]})).category_ids == {"u": {1, 2}}
    with pytest.raises(InputError, match="default@1 cannot be merged with one in custom@2"):
        ours.merge(Oracle({"u": [2]}, taxonomy="custom@2"))


def test_a_taxonomy_as_people_save_it():
    content = "Our list\r\n\r\nCategory ID;Category Name\r\n2.0; Cafés, Bars \r\n;\r\n1;NA\r\n"
    taxonomy = Taxonomy.from_csv(save(content.encode("cp1252")))
    assert list(taxonomy.id_to_name.items()) == [(1, "NA"), (2, "Cafés, Bars")]


def test_predictions():
    profiler = pickle.loads(pickle.dumps(predictions(PREDICTED)))
    assert profiler.for_evidence.keys() == {"7", "NA"}
    assert profile(profiler, "7").interests == [Interest("Jazz piano", ["007", "12", "13"])]
    assert (profile(profiler, "NA").interests, profile(profiler, "NA").failure) == ((), None)
    assert profile(profiler, "8").failure == "not in the predictions file"


def test_a_fingerprint_follows_one_users_predictions():
    before = predictions(PREDICTED)
    after = predictions([PREDICTED[1], PREDICTED[0] | {"interests": []}])
    assert (
        before.fingerprint("evidence", "NA")
        == after.fingerprint("evidence", "NA")
        != after.fingerprint("evidence", "absent")
    )
    assert before.fingerprint("evidence", "7") != after.fingerprint("evidence", "7")
    assert predictions(PREDICTED[:1]).fingerprint("evidence", "7") == before.fingerprint(
        "evidence", "7"
    )


TOP = "category_id,category_name\n"
USER = '{"user_id": "1", "interests": %s}\n'


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (Oracle.from_file, "", "holds nothing"),
        (Oracle.from_file, "[1]", "not an oracle file"),
        (Oracle.from_file, '{"u": [1]}', "not an oracle file"),
        (Oracle.from_file, '{"oracle": {"u": "12"}}', "user 'u': '12' must be a list"),
        (Oracle.from_file, '{"oracle": {"u": [1.5]}}', "1.5 must be a whole number"),
        (Oracle.from_file, '{"oracle": {"u": [true]}}', "True must be a whole number"),
        (Oracle.from_file, '{"oracle": {"u": [1], "u": [2]}}', "'u' is given twice"),
        (Oracle.from_file, '{"oracle": {\n"u": [1],\n}}', "Remove the comma"),
        (Taxonomy.from_csv, TOP, "has no rows"),
        (Taxonomy.from_csv, TOP + "one,Jazz\n", "line 2: category_id is 'one'"),
        (Taxonomy.from_csv, TOP + "1,\n", "line 2: category_name is empty"),
        (Taxonomy.from_csv, TOP + "1,Jazz\n1,Folk\n", "line 3: the id 1 is also at f, line 2"),
        (Taxonomy.from_csv, TOP + "1,Jazz\n2,JAZZ\n", "line 3: the name 'JAZZ' is also at"),
        (PredictionsProfiler.from_file, USER % "[]" * 2, "line 2: the user '1' is also at"),
        (PredictionsProfiler.from_file, USER % "null", "interests is missing"),
        (PredictionsProfiler.from_file, USER % '["jazz"]', "interest 1 is 'jazz', not an object"),
        (PredictionsProfiler.from_file, USER % '[{"name": "jazz"}]', "has no name"),
        (PredictionsProfiler.from_file, USER % '[{"interest": "a", "item_ids": "12"}]', "a list"),
        (
            PredictionsProfiler.from_file,
            USER % '[{"interest": "a", "item_ids": [1e17]}]',
            "rounded",
        ),
    ],
)
def test_a_refusal_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content, "f"))
