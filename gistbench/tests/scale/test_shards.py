"""`run --shard`, and `run --precision`, which also take only some of the users."""

import pytest

from gistbench.options.runs import Shard
from gistbench.tests.standin import write_log
from gistbench.tests.stores import THREE, found


def test_three_shards_merged_are_a_plain_run(cli, run, server, scores, plain):
    for n in (1, 2, 3):
        run(*THREE, "--shard", f"{n}/3", "--results-db", f"{n}.db", "--price", "2,2")
    assert "3/3" in cli("merge", "1.db", "2.db", "--results-db", "r.db").output
    cli("merge", "1.db", "2.db", "3.db", "--results-db", "r.db")
    assert found() == plain[0]
    assert len(server.stages("extract")) == 3 * 8
    for name, model in scores().items():
        expected = scores("plain.db")[name]
        assert (model["score"], model["ci"]) == (expected["score"], expected["ci"])


def test_a_users_shard_does_not_depend_on_the_others():
    users = [str(n) for n in range(300)]
    shares = [Shard(n, 3).of(users) for n in (1, 2, 3)]
    assert sorted(user for share in shares for user in share) == sorted(users)
    assert all(70 < len(share) < 130 for share in shares)
    assert Shard(1, 3).of(users[50:]) == [user for user in shares[0] if int(user) >= 50]


@pytest.mark.parametrize("shard", ["0/3", "4/3", "3", "a/b"])
def test_a_bad_shard_is_refused(run, shard):
    assert "from 1 to N" in run("--shard", shard, exit_code=2).stderr


def test_precision_spares_users_and_a_rerun_stops_at_the_same_place(run, server, scores):
    write_log(users=40)
    options = (*THREE, "--precision", 0.1, "--no-judge")
    assert "spared 10 of 40 users" in run(*options).stderr
    assert {model["users"] for model in scores().values()} == {30}
    server.calls.clear()
    assert "spared 10 of 40 users" in run(*options).stderr
    assert not server.calls
