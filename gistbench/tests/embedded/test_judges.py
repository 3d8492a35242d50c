"""The contract that both embedded judges keep."""

import asyncio
import threading

import pytest

from gistbench.embeddings import LexicalEncoder, off_loop
from gistbench.embeddings.worker import stop_if_abandoned
from gistbench.judges.embedded import lexical_judge, minilm_judge
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy

run = asyncio.run
TEXTS = [
    "Feeding a sourdough starter #BreadBaking",
    "Every dunk from last night #NBA",
    "#sourdough #homemadebread #fyp",
    "Changing the oil in a pickup truck",
    "Basketball drills for young guards",
    "",
]


@pytest.fixture
def judge(kind):
    return {"lexical": lexical_judge, "minilm": minilm_judge}[kind]()


def test_relevance_keeps_the_texts_on_the_topic(judge):
    assert run(judge.relevant("Sourdough Bread", TEXTS)) == [0, 2]
    assert run(judge.relevant("Basketball", TEXTS)) == [1, 4]
    assert run(judge.relevant("Medieval Castles", TEXTS)) == []


def test_shortlist_is_the_union_over_interests(judge):
    assert run(judge.overlapping(["Sourdough Bread", "Basketball"], TEXTS)) == [0, 1, 2, 4]


def test_retrieval_gives_the_best_first_and_no_more_than_fit(judge):
    assert run(judge.retrieve("Basketball Drills", [*TEXTS, "Basketball"], 1)) == [4]
    assert sorted(run(judge.retrieve("Sourdough Bread", TEXTS, 5))) == [0, 2]


def test_position_never_breaks_a_tie(judge):
    texts = [f"Chess opening {n}" for n in range(12)]
    picks = [
        [order[at] for at in run(judge.retrieve("Chess", order, 3))]
        for order in (texts, texts[::-1], texts[5:] + texts[:5])
    ]
    assert len(picks[0]) == 3
    assert picks[0] == picks[1] == picks[2]


def test_a_verdict_does_not_depend_on_the_other_texts(judge):
    assert [n for n, text in enumerate(TEXTS) if run(judge.relevant("Bread", [text]))] == [0, 2]
    assert run(judge.relevant("Bread", [TEXTS[0]] * 30)) == list(range(30))


def test_the_kind_of_object_does_not_make_it_relevant(judge):
    films = ["A film about a wedding | Comedy", "A film about a cellar | Horror"]
    assert run(judge.relevant("Horror Films", films)) == [1]


@pytest.mark.parametrize("name", ["", "   ", "2024", "🙂", "Viral Videos", "Various Content"])
def test_a_name_without_a_topic_fits_nothing_and_still_gets_a_category(judge, name):
    assert run(judge.relevant(name, TEXTS)) == []
    assert run(judge.categorize([name], load_default_taxonomy()))[0] in range(1, 326)


def test_empty_questions_get_empty_answers(judge):
    assert run(judge.relevant("Chess", [])) == []
    assert run(judge.overlapping([], TEXTS)) == []
    assert run(judge.retrieve("Bread", TEXTS, 0)) == []
    assert run(judge.categorize([], load_default_taxonomy())) == []


def test_awkward_texts_are_read(judge):
    texts = ["chess \ud83d\x00", "chess " * 50_000, "#" + "a" * 5000, "[SEP] #_ ##"]
    assert run(judge.relevant("Chess", texts)) == [0, 1]


def test_names_reach_their_categories(judge):
    expected = {
        "NBA Highlights": "Basketball",
        "Horror Movies": "Horror Films",
        "Horror Books": "Horror Novels",
        "Trump News": "United States Politics",
        "Sports": "General Sports News and Fandom",
        "Pizza Places": "Italian Food and Pizza",
        "Zorro Slasher Films": "Horror Films",
        "#DogTraining": "Dogs",
    }
    taxonomy = load_default_taxonomy()
    found = run(judge.categorize(list(expected), taxonomy))
    assert [taxonomy.id_to_name[category] for category in found] == list(expected.values())


def test_a_taxonomy_without_hints_is_understood(judge):
    taxonomy = Taxonomy({7: "Baking", 3: "Basketball", 90: "Astronomy"})
    assert run(judge.categorize(["NBA", "Sourdough", "NASA"], taxonomy)) == [3, 7, 90]


def test_other_scripts_match_by_their_letters_with_one_warning(judge, caplog):
    texts = ["今天的篮球比赛", "可爱的小猫咪", "家常菜做法"]
    assert run(judge.relevant("篮球", texts)) == [0]
    assert run(judge.relevant("小猫咪", texts)) == [1]
    assert run(judge.relevant("Gardening", texts)) == []
    assert len(caplog.records) == 1
    assert "reads English" in caplog.text


def test_a_stray_foreign_title_is_no_cause_for_a_warning(judge, caplog):
    run(judge.relevant("Bread", [*TEXTS, "家常菜做法"]))
    assert not caplog.records


def test_lexical_similarity_worked_out_by_hand():
    texts = ["salsa dancing tips", "salsa", "a salsa dancer", "tips", "#salsacaliente"]
    found = LexicalEncoder().similarities(["The Salsa Dancing Tips"], texts)[0]
    assert found == pytest.approx([1, 5 / 11, 8.75 / 11, 1 / 11, 3.75 / 11])


def test_work_leaves_the_loop_free_and_ends_when_cancelled():
    started = threading.Event()

    def endless():
        started.set()
        while True:
            stop_if_abandoned()

    async def cancel_then_ask():
        task = asyncio.ensure_future(off_loop(endless))
        await asyncio.to_thread(started.wait)
        task.cancel()
        return await asyncio.wait_for(off_loop(threading.current_thread), 30)

    assert run(cancel_then_ask()) is not threading.current_thread()
