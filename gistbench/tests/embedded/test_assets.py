"""The taxonomy, the mock and the demo."""

import asyncio
import re
from collections import Counter

import pytest

from gistbench.download import open_dataset
from gistbench.judges.registry import built_in_judge
from gistbench.profilers.baselines import BASELINES
from gistbench.records.oracle import load_mock_oracle
from gistbench.records.taxonomy import load_default_taxonomy
from gistbench.tests.embedded.conftest import setting_of

TAXONOMY = load_default_taxonomy()
LOGS = {
    "music": "Bebop Jazz, Gangsta Rap, Delta Blues, Thrash Metal, Indie Rock, Bluegrass, Techno, "
    "Motown Soul, Reggae, Opera, K-Pop, Punk Rock",
    "books": "Epic Fantasy Books, Agatha Christie, Romance Books, Memoirs, Poetry, Graphic Novels, "
    "Historical Novels, Picture Books, Spy Novels, Sci-Fi Books, Jane Austen, YA Books",
    "news": "Impeachment, Presidential Elections, Hurricanes, Stock Market, NFL, Royal Family, "
    "Immigration, Supreme Court, Police Arrests, Vaccines, Inflation, Celebrity Gossip",
    "films": "Slasher Movies, Westerns, Film Noir, Pixar, Romantic Comedies, War Movies, "
    "Documentaries, Marvel, Sci-Fi Movies, Action Movies, Thriller Movies, Bollywood",
    "restaurants": "Sushi Bars, Pizza, Tacos, Thai Food, Dim Sum, Steakhouses, Brunch, Cafes, "
    "Craft Beer, Burgers, Vegan Food, Indian Curry",
}


def test_taxonomy_shape():
    assert list(TAXONOMY.id_to_name) == list(range(1, 326))
    assert TAXONOMY.domains.keys() == TAXONOMY.hints.keys() == TAXONOMY.id_to_name.keys()
    sizes = Counter(TAXONOMY.domains.values())
    assert len(sizes) == 35
    assert min(sizes.values()) >= 4


def test_no_two_categories_share_their_words_or_a_hint():
    names = {frozenset(re.findall(r"\w+", name.lower())) for name in TAXONOMY.name_to_id}
    hints = Counter(hint for text in TAXONOMY.hints.values() for hint in text.lower().split(", "))
    assert len(names) == 325
    assert [hint for hint, count in hints.items() if count > 1] == []


@pytest.mark.parametrize("log", LOGS)
def test_each_kind_of_log_spreads_over_many_categories(log, kind):
    judge = built_in_judge(f"builtin:{kind}")
    assert len(set(asyncio.run(judge.categorize(LOGS[log].split(", "), TAXONOMY)))) == 12


def test_the_mock_oracle_is_in_step_with_the_taxonomy_and_the_mock(kind):
    mock, oracle = open_dataset("mock"), load_mock_oracle()
    assert oracle.taxonomy == TAXONOMY.signature
    assert oracle.user_ids == mock.user_ids == ["user_1", "user_2", "user_3"]
    assert mock.object_count >= 75
    baseline = BASELINES["baseline:categories"](setting_of(mock, kind))
    for user, categories in oracle.category_ids.items():
        found = baseline.interests(mock.history(user))
        assert {TAXONOMY.name_to_id[interest.name] for interest in found} == categories


def test_demo_shape():
    demo = open_dataset("demo")
    assert len(demo.user_ids) == 90
    assert demo.object_count <= 1200
    assert len(demo.config.signals) == 4
    assert all(60 <= len(demo.history(user).objects) <= 150 for user in demo.user_ids)
