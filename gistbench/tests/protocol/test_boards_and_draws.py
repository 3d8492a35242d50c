"""Which board a run goes on, draws by hash, `--is-sample` and `--mapper`."""

import json
from collections import Counter

import numpy as np
import pytest

from gistbench.sampling import draw, draw_by_block, id_hashes, split_into_blocks
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import write_log, write_rows
from gistbench.tests.stores import THREE, findings_of, query


def protocols():
    return [json.loads(text)["protocol"] for (text,) in query("SELECT settings FROM boards")]


def tokens(calls):
    return sum(len(message["content"]) for call in calls for message in call.body["messages"])


def make_older(store="r.db"):
    query(
        "UPDATE boards SET settings = json_set(settings, '$.protocol', 1), "
        "signature = replace(signature, 'protocol:3', 'protocol:1')",
        store=store,
    )


@pytest.mark.parametrize("flags", [(), ("--seed", 7), ("--is-sample", 2), ("--dry-run",)])
def test_a_dataset_with_only_older_boards_needs_the_protocol_named_once(run, server, flags):
    run("-m", "strong")
    make_older()
    server.calls.clear()
    assert "--protocol 3 starts a new board" in run("-m", "weak", *flags, exit_code=2).stderr
    assert (protocols(), server.calls) == ([1], [])
    run("-m", "strong", "--protocol", 3)
    run("-m", "weak", *flags)
    assert protocols()[:2] == [1, 3]
    assert query("SELECT label FROM entries WHERE board_id = 1") == [("strong",)]


def test_an_older_board_does_not_stop_a_run_on_another_dataset(run):
    run("-m", "strong")
    make_older()
    write_log(users=3)
    run("-m", "strong")
    assert protocols() == [1, 3]


@pytest.mark.parametrize(
    "command",
    [
        ("export", "--training", "t.jsonl", "--results-db", "r.db"),
        ("audit", "evidence", "--results-db", "r.db"),
        ("cite", "--judge", "builtin:lexical", "--results-db", "r.db"),
        ("study", "--from-store", "r.db"),
    ],
)
def test_what_rebuilds_or_adds_to_an_older_board_refuses_it(cli, run, server, command):
    run("-m", "strong", "--judge", "builtin:lexical")
    make_older()
    assert "is of protocol 1" in cli(*command, exit_code=2).stderr
    assert query("SELECT * FROM rated_profiles") == []


@pytest.mark.parametrize("command", [("prompt",), ("audit", "judge", "--exam")])
def test_no_command_uses_an_older_protocols_prompts(cli, command):
    assert "runs only protocol 3" in cli(*command, "--protocol", 1, exit_code=2).stderr


@pytest.mark.parametrize("flags", [(), ("--holdout", 0.2)])
@pytest.mark.parametrize("rows_each", [25, 80])  # fewer objects than the pool takes, and more
def test_a_log_that_loses_a_row_repeats_at_most_a_tenth_of_the_tokens(
    cli, server, rows_each, flags
):
    rows = KnownTastes(users=20, rows_each=rows_each).rows
    command = ("run", "-d", "log.csv", "--results-db", "r.db", "--base-url", server.url, *flags)
    write_rows("log.csv", rows)
    cli(*command, "-m", "strong")
    first = tokens(server.calls)
    [(in_pool,)] = query("SELECT object_id FROM pool LIMIT 1 OFFSET 50")
    server.calls.clear()
    write_rows("log.csv", [row for row in rows if row[1] != in_pool])
    cli(*command, "-m", "strong")
    assert 0 < tokens(server.calls) <= 0.1 * first


def test_a_draw_is_uniform_and_ignores_the_order_of_the_ids():
    ids = [str(number) for number in range(20)]
    counts = Counter(id_ for seed in range(2000) for id_ in draw(ids, 5, seed))
    assert all(420 < counts[id_] < 580 for id_ in ids)  # 500, give or take four deviations
    assert draw(ids, 5, 1) == draw(ids[::-1], 5, 1)


@pytest.mark.parametrize("objects", [0, 3, 990, 1000, 5000])
def test_the_pool_is_full_and_its_blocks_hold_each_object_once(objects):
    hashes = id_hashes(map(str, range(objects)))
    pool = hashes[draw_by_block(hashes, 1000, 1)]
    assert len(np.unique(pool)) == min(objects, 1000)
    blocks = split_into_blocks(pool, 32, 200, 1)
    assert sorted(at for block in blocks for at in block) == list(range(len(pool)))
    assert len(blocks) <= 16


def test_the_place_of_an_answer_in_a_test_gives_nothing_away(run):
    write_log(users=30)
    run("-m", "strong", "--judge", "judge")
    tests = [finding.test for n in range(30) for finding in findings_of("strong", f"u{n}").values()]
    places = [test.items.index(answer) for test in tests for answer in test.answers]
    assert np.mean(places) == pytest.approx(24.5, abs=2.5)


def test_is_sample_tests_the_same_few_categories_for_every_model(run, server, scores):
    run("-m", "strong", "-m", "strong-too", "-m", "weak", "--judge", "judge", "--is-sample", 2)
    for user in ("u0", "u1", "u2", "u3"):
        tested = [
            {finding.category for finding in findings_of(model, user).values() if finding.test}
            for model in ("strong", "strong-too", "weak")
        ]
        assert tested[0] == tested[1]
        assert list(map(len, tested)) == [2, 2, 1]
    assert scores()["strong"]["is"] == 1
    assert "|is-sample:2|" in query("SELECT signature FROM boards")[0][0]


def test_the_dry_run_says_what_would_lower_the_bill(cli, server):
    log = KnownTastes(users=2, rows_each=1200).write()
    command = ("run", "-d", log, "--results-db", "r.db", "--base-url", server.url, "-m", "strong")

    def estimate(*flags):
        shown = cli(*command, "--price", "100,100", "--dry-run", *flags).stdout
        [line] = [line for line in shown.splitlines() if line.startswith("total")]
        return shown, float(line.rpartition("$")[2])

    shown, whole = estimate()
    for flags in (("--is-sample", "10"), ("--batch",)):
        said = shown.partition(f"{' '.join(flags)} would save about $")[2].split()[0]
        assert float(said) == pytest.approx(whole - estimate(*flags)[1], abs=0.02)
        assert float(said) > 0
    assert "--precision 0.02 would save about $0.00" in shown


def test_a_mapper_takes_the_mapping_from_the_judge_and_is_inherited_with_it(run, server):
    run("-m", "strong", "--judge", "judge", "--mapper", "mapper")
    assert "Mapper: mapper" in run("-m", "weak").stderr
    asked = {(call.stage == "categorize", call.model) for call in server.calls}
    assert asked == {(True, "mapper"), (False, "judge"), (False, "strong"), (False, "weak")}
    [(signature,)] = query("SELECT signature FROM boards")
    assert "|mapper:mapper|" in signature


def test_a_built_in_mapper_makes_no_call_and_is_said_to_be_approximate(run, server):
    assert "mapped by builtin:lexical" in run(*THREE, "--mapper", "builtin:lexical").stdout
    assert not server.stages("categorize")


def test_the_judge_as_its_own_mapper_is_the_same_board(run):
    run(*THREE, "-n", 1)
    run(*THREE, "-n", 1, "--mapper", "judge")
    assert protocols() == [3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mapper", "builtin:minlm"], "Did you mean 'builtin:minilm'"),
        (["--mapper", "self"], "cannot be self"),
        (["--mapper", "m", "--no-taxonomy"], "nothing to map"),
        (["--is-sample", 3, "--no-judge"], "needs a judge"),
        (["--protocol", 1], "runs only protocol 3"),
        (["--protocol", 4], "runs only protocol 3"),
    ],
)
def test_bad_settings_are_refused_before_any_call(run, server, flags, message):
    assert message in run("-m", "strong", *flags, exit_code=2).stderr
    assert not server.calls
