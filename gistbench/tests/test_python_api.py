"""The reference's documented Python API."""

import asyncio
import subprocess
import sys
import time

import pytest

from gistbench.cli import MIN_ORACLE_MODELS
from gistbench.client import LLMClient, OpenAIClient
from gistbench.data import load_dataset, sample_users
from gistbench.download import load_mock_dataset
from gistbench.errors import IncompleteError, InputError
from gistbench.schema import Oracle, load_mock_oracle
from gistbench.steps.pipeline import run_benchmark
from gistbench.steps.taxonomy import load_default_taxonomy
from gistbench.store import ResultsStore
from gistbench.tests.standin import Call, answer
from gistbench.tests.stores import THREE

pytestmark = pytest.mark.filterwarnings("ignore:Self-judged")
FOUR_EACH = Oracle({f"u{n}": [901, 902, 903, 904] for n in range(4)})


class Client:
    """The stand-in's models, without HTTP."""

    def __init__(self, skill):
        self.skill, self.calls, self.busy = skill, 0, False

    def chat(self, messages, temperature=0.0, max_tokens=4096):
        assert not self.busy
        self.busy = True
        time.sleep(0.001)
        asked = " ".join(message["content"] for message in messages)
        stage = "extract" if "item_ids" in asked else "categorize" if "mappings" in asked else ""
        self.busy, self.calls = False, self.calls + 1
        return answer(Call(stage, {"model": self.skill, "messages": messages}, {}, ""))


@pytest.fixture
def df(log):
    return load_dataset(log)


def test_three_calls_with_one_store_make_a_self_judged_board(df):
    users = sample_users(df, n=3)
    with ResultsStore("r.db") as store:
        returned = []
        for name in ("weak", "middling", "strong"):
            with pytest.warns(UserWarning, match="Self-judged"):
                options = {"dataset_name": "d", "model_name": name, "results_store": store}
                returned.append(len(run_benchmark(Client(name), df, users, **options)))
        assert returned == [0, 0, MIN_ORACLE_MODELS]
        assert store.list_models("d") == ["middling", "strong", "weak"]
        assert store.list_users("d") == users
        scores = store.rescore_all("d")
        assert [s.ig_recall for s in scores if s.user_id == users[0]] == [0.5, 1, 0.25]
        assert store.rescore_all("d", min_models=4) == store.rescore_all("nothing") == []
        eight_each = Oracle({user: range(8) for user in users})
        assert {s.ig_recall for s in store.rescore_with_oracle("d", eight_each)} == {
            0.25,
            0.5,
            0.125,
        }


def test_an_oracle_scores_one_model_with_no_store_and_inside_a_running_loop(df):
    async def notebook_cell():
        return run_benchmark(Client("weak"), df, ["u0"], FOUR_EACH, "d", "mine")

    [score] = asyncio.run(notebook_cell())
    assert (score.user_id, score.dataset, score.model, score.oracle_count) == ("u0", "d", "mine", 4)
    assert score.harmonic_mean == pytest.approx(4 / 9)


def test_a_named_client_is_not_paid_twice_and_a_nameless_one_is_never_mistaken(df):
    with ResultsStore("r.db") as store:
        again = Client("weak")
        for client in (Client("weak"), again):
            run_benchmark(client, df, ["u0"], FOUR_EACH, model_name="m", results_store=store)
        assert again.calls == 0
        recalls = [
            run_benchmark(Client(skill), df, ["u0"], FOUR_EACH, results_store=store)[0].ig_recall
            for skill in ("weak", "strong")
        ]
    assert recalls == [0.25, 1]


def test_a_nameless_judge_is_never_mistaken_for_another(df):
    judges = Client("strong"), Client("strong")
    with ResultsStore("r.db") as store:
        for judge in judges:
            options = {"model_name": "m", "judge_client": judge, "results_store": store}
            run_benchmark(Client("weak"), df, ["u0"], FOUR_EACH, **options)
    assert [judge.calls for judge in judges] == [7, 6]  # a mapped name keeps its category


def test_the_api_and_the_command_line_share_a_board(run, server, df):
    run(*THREE)
    model, judge = (OpenAIClient(name, base_url=server.url) for name in ("strong-too", "judge"))
    with ResultsStore("r.db") as store:
        scores = run_benchmark(
            model, df, ["u0"], None, "log", judge_client=judge, results_store=store
        )
        assert len(store.list_models("log")) == 4
    assert [score.harmonic_mean for score in scores] == [1]


def test_openai_client_chats(server):
    server.behave = lambda call: "<think>Hm.</think>Hello"
    client = OpenAIClient("m", api_key="k", base_url=server.url)
    assert isinstance(client, LLMClient)
    assert (
        client.chat([{"role": "user", "content": "Hi"}], temperature=0.5, max_tokens=7) == "Hello"
    )
    assert (server.calls[0].body["temperature"], server.calls[0].body["max_tokens"]) == (0.5, 7)


def test_built_in_names_serve_as_clients():
    df, oracle = load_mock_dataset(), load_mock_oracle()
    scores = run_benchmark(
        "baseline:keywords", df, oracle.user_ids, oracle, judge_client="builtin:lexical"
    )
    assert [score.oracle_count for score in scores] == [oracle.count(u) for u in oracle.user_ids]
    assert all(score.harmonic_mean > 0 for score in scores)


def test_a_client_that_raises_is_reported(df):
    class Down:
        def chat(self, messages, temperature=0.0, max_tokens=4096):
            raise ConnectionError("no route")

    with pytest.raises(IncompleteError, match="ConnectionError: no route"):
        run_benchmark(Down(), df, ["u0"], FOUR_EACH)


def test_an_unknown_user_is_refused_before_any_call(df):
    client = Client("strong")
    with pytest.raises(InputError, match="nobody"):
        run_benchmark(client, df, ["u0", "nobody"], taxonomy=load_default_taxonomy())
    assert client.calls == 0


def test_a_warning_during_a_run_reaches_a_caller_who_set_up_no_logging(server, log):
    script = f"""
from gistbench.client import OpenAIClient
from gistbench.data import load_dataset
from gistbench.steps.pipeline import run_benchmark
client = OpenAIClient("strong", base_url="{server.url}")
run_benchmark(client, load_dataset("{log}"), ["u0"], judge_client=client)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0
    assert ended.stderr.count("strong judges its own answers") == 1
