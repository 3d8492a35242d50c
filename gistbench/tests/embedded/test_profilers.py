"""The contract that every baseline and control keeps, and what sets each apart."""

import asyncio
import os
import random
import subprocess
import sys
from collections import Counter

import pytest

from gistbench.download import open_dataset
from gistbench.embeddings import minilm
from gistbench.profilers.baselines import BASELINES
from gistbench.profilers.controls import CONTROLS
from gistbench.records.engagement import History
from gistbench.sampling import draw_by_block
from gistbench.tests.embedded.conftest import dataset_of, setting_of

PROFILERS = BASELINES | CONTROLS
every_profiler = pytest.mark.parametrize("name", PROFILERS)
every_baseline = pytest.mark.parametrize("name", BASELINES)


@pytest.fixture(scope="module")
def mock():
    return open_dataset("mock")


def profile(profiler, history):
    (extraction,) = asyncio.run(profiler.profile(history))
    assert extraction.failure is None
    return extraction.interests


def interests_in(rows, name="baseline:keywords", kind="lexical", noun="item", **thresholds):
    dataset = dataset_of(rows, noun)
    return profile(PROFILERS[name](setting_of(dataset, kind, **thresholds)), dataset.history("u"))


@every_profiler
def test_answers_keep_to_the_task(name, kind, mock):
    profiler = PROFILERS[name](setting_of(mock, kind))
    for history in map(mock.history, mock.user_ids):
        interests = profile(profiler, history)
        uses = Counter(id_ for interest in interests for id_ in interest.item_ids)
        assert len({interest.name.casefold() for interest in interests}) == len(interests)
        assert len(interests) >= (1 if name == "control:opposite" else 3)  # which keeps a third
        assert uses.keys() <= history.objects.keys()
        assert max(uses.values()) <= 2
        for interest in interests:
            texts = [history.objects[id_].object_text for id_ in interest.item_ids]
            assert interest.evidence_excerpt == " | ".join(texts[:2])
            assert 0 < len(interest.brief_rationale.split()) <= 50


@every_profiler
def test_other_users_change_nothing(name, kind, mock):
    alone, seasoned = (PROFILERS[name](setting_of(mock, kind)) for _ in range(2))
    profile(seasoned, mock.history("user_3"))
    assert profile(seasoned, mock.history("user_1")) == profile(alone, mock.history("user_1"))


def test_the_hash_seed_changes_nothing():
    script = """
from gistbench.sampling import draw_by_block
from gistbench.tests.embedded.test_profilers import *
demo = open_dataset("demo")
for make in PROFILERS.values():
    profiler, history = make(setting_of(demo)), demo.history("u03")
    print(profile(profiler, history), asyncio.run(profiler.taste(history, None)))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert b"Chess" in first
    assert first == second


@every_profiler
def test_lexical_setting_loads_no_model(name, mock, monkeypatch):
    monkeypatch.setattr(minilm, "_encoder", lambda folder: pytest.fail("MiniLM was loaded"))
    assert profile(PROFILERS[name](setting_of(mock)), mock.history("user_1"))


@every_profiler
@pytest.mark.parametrize("rows", [[("E+", "Chess")], [("E+", "?!"), ("E+", "🙂"), ("I-", "#fyp")]])
def test_thin_histories_yield_nothing_but_at_random(name, kind, rows):
    assert len(interests_in(rows, name, kind)) == (name == "control:random")


@every_profiler
def test_an_empty_history_cites_nothing(name, mock):
    interests = profile(PROFILERS[name](setting_of(mock)), History("u", []))
    assert not any(interest.item_ids for interest in interests)


@every_baseline
def test_a_long_history_is_read(name):
    demo = open_dataset("demo")
    pool = demo.objects_at(draw_by_block(demo.object_hashes, 1000, "pool", 0))
    texts = [item.text for item in pool]
    stream = random.Random(0)
    rows = [(stream.choice(["E+", "I+", "I-"]), stream.choice(texts)) for _ in range(4200)]
    assert 30 <= len(interests_in(rows, name)) <= 150


@every_baseline
def test_baselines_find_the_tastes_and_meet_the_rule(name, kind, mock):
    setting, history = setting_of(mock, kind), mock.history("user_3")
    interests = profile(BASELINES[name](setting), history)
    names = " ".join(interest.name for interest in interests)
    assert all(taste in names for taste in ("Chess", "Houseplants", "Cats"))
    assert "Car" not in names
    for interest in interests:
        assert 1 <= len(interest.name.split()) <= 5
        counts = Counter(history.objects[id_].interaction_type for id_ in interest.item_ids)
        assert setting.rule.holds(counts)


@every_baseline
def test_a_topic_that_is_mostly_skipped_is_no_interest(name, kind):
    rows = [("I+" if n < 3 else "I-", "#Bitcoin") for n in range(13)] + [("I+", "#Chess")] * 13
    rows += [("I-", "#Makeup")] * 4
    assert [i.name for i in interests_in(rows, name, kind)] == ["Chess"]


def test_citations_grow_to_meet_a_stricter_rule():
    rows = [("I+", "#Chess")] * 14
    assert len(interests_in(rows)[0].item_ids) == 10
    assert len(interests_in(rows, min_implicit=12)[0].item_ids) == 12
    assert interests_in(rows, min_implicit=15) == []


def test_hashtags_become_words_and_jargon_is_no_interest():
    rows = [("E+", f"The best of 2024 #fyp #viralreels #{tag}") for tag in ["VanLife", "vanlife"]]
    (interest,) = interests_in(rows)
    assert (interest.name, interest.item_ids) == ("Van Life", ["0", "1"])


def test_a_lone_word_gains_the_noun_or_a_companion():
    films = [("E+", "Alien (1979) | Horror"), ("E+", "Scream (1996) | Horror")]
    assert [i.name for i in interests_in(films, noun="film")] == ["Horror Films"]
    assert [i.name for i in interests_in([("E+", "#nfl #touchdown")] * 2)] == ["NFL and Touchdown"]


def test_a_genre_outranks_the_same_word_in_a_title():
    rows = [("E+", f"Star Wars {n} | Fantasy") for n in (4, 5, 6)] + [("E+", "Platoon | War")]
    rows += [("E+", "Dunkirk | War")]
    cited = {i.name: i.item_ids for i in interests_in(rows, noun="film")}
    assert cited["War Films"][:2] == ["3", "4"]


def test_categories_respect_the_kind_of_object(kind):
    rows = [("E+", "The Cellar | Horror"), ("E+", "Night Visitor | Horror")]
    assert interests_in(rows, "baseline:categories", kind, "film")[0].name == "Horror Films"
    assert interests_in(rows, "baseline:categories", kind, "book")[0].name == "Horror Novels"


def test_shuffled_deals_every_hand_to_another_name(mock):
    right, wrong = (
        {i.name: i.item_ids for i in profile(make(setting_of(mock)), mock.history("user_1"))}
        for make in (BASELINES["baseline:keywords"], CONTROLS["control:shuffled"])
    )
    assert right.keys() == wrong.keys()
    assert sorted(right.values()) == sorted(wrong.values())
    assert all(right[name] != wrong[name] for name in right)


def test_shuffled_gives_a_lone_interest_other_items():
    rows = [("E+", "#Chess"), ("E+", "#Chess"), ("I+", "#Golf"), ("I-", "#Jazz")]
    assert sorted(interests_in(rows, "control:shuffled")[0].item_ids) == ["2", "3"]


def test_popular_names_are_the_same_for_everyone(mock):
    popular = CONTROLS["control:popular"](setting_of(mock))
    assert (
        len({tuple(i.name for i in profile(popular, mock.history(u))) for u in mock.user_ids}) == 1
    )


def test_random_follows_the_seed(mock):
    first, second = (
        profile(CONTROLS["control:random"](setting_of(mock, seed=seed)), mock.history("user_1"))
        for seed in (1, 2)
    )
    assert first != second
