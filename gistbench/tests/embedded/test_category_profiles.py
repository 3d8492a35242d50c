"""How `builtin:minilm` compares texts through the default taxonomy's categories."""

import asyncio

import numpy as np
import pytest

from gistbench.embeddings.categories import Sorter
from gistbench.embeddings.category_profiles import _FIELDS, ProfileMatcher, _profile, breadth_of
from gistbench.embeddings.topics import minilm_matcher
from gistbench.judges.embedded import minilm_judge
from gistbench.records.taxonomy import Taxonomy, load_default_taxonomy

run = asyncio.run
POSTS = {
    "Sports": "Our keeper saved two penalties and we still went out in extra time",
    "Food & Drink": "Left the onions on low for an hour and the gravy has never been better",
    "Music": "The bassline on their second record has been stuck in my head all week",
    "Science & Technology": "The new telescope picked up water vapour around a distant planet",
    "Travel": "Missed the ferry, so we get one more night at the hostel in Lisbon",
}
TEXTS = list(POSTS.values())
SECTIONS = Taxonomy(dict(enumerate(["Entertainment", "Hobbies", "Pop Culture", "Sports", "Style"])))


@pytest.fixture
def matcher(minilm):
    return ProfileMatcher(minilm, threshold=0.1)


@pytest.fixture
def judge(minilm):
    return minilm_judge()


def test_a_profile_worked_out_by_hand():
    # The mean is 0.06 and the standard deviation 0.1908, so the z-scores are 3.879 and 1.782.
    cosines = np.array([0.8, 0.4] + [0] * 18, dtype=np.float32)
    narrow, broad = _profile(cosines)
    assert narrow.tolist() == [1] + [0] * 19
    assert broad == pytest.approx([0.9801, 0.1984] + [0] * 18, abs=0.001)


def test_an_unreadable_text_has_an_empty_profile():
    assert not _profile(np.zeros(20, dtype=np.float32)).any()


def test_fields_name_real_domains():
    named = {domain for domains in _FIELDS.values() for domain in domains}
    assert named <= set(load_default_taxonomy().domains.values())


@pytest.mark.minilm
def test_a_broad_interest_fits_a_post_that_never_names_it(judge):
    assert [run(judge.retrieve(topic, TEXTS, 1)) for topic in POSTS] == [[0], [1], [2], [3], [4]]


@pytest.mark.minilm
def test_a_broad_interest_does_not_fit_other_domains(judge):
    texts = ["#volleyball #spike", "#lasagna #dinner", "#techno #djset", "#mortgage #rates"]
    topics = ["Sports", "Food & Drink", "Music", "Finance"]
    assert [run(judge.relevant(topic, texts)) for topic in topics] == [[0], [1], [2], [3]]


@pytest.mark.minilm
@pytest.mark.parametrize(
    ("names", "breadth"),
    [
        (["Sports", "Music", "Gaming", "Pets & Animals", "Film, TV & Video", "Education"], 1),
        (["Baseball", "Jazz", "Horror", "Drama Films", "Winter Sports", "Ada Lovelace"], 0),
    ],
)
def test_breadth(minilm, names, breadth):
    assert {name: breadth_of(name, minilm) for name in names} == dict.fromkeys(names, breadth)


@pytest.mark.minilm
def test_a_narrow_interest_does_not_fit_its_neighbours(judge):
    sports = ["A home run in the ninth inning", "A dunk at the buzzer", "A birdie on the last hole"]
    assert run(judge.relevant("Sports", sports)) == [0, 1, 2]
    assert run(judge.relevant("Baseball", sports)) == [0]
    films = ["The Cellar (1988) | Horror", "Two Left Feet (1994) | Comedy", "Ash (2003) | Drama"]
    for position, genre in enumerate(["Horror", "Comedy", "Drama"]):
        assert run(judge.relevant(genre, films)) == [position]
        assert run(judge.relevant(f"{genre} Films", films)) == [position]


@pytest.mark.minilm
def test_many_narrow_interests_do_not_add_up_to_everything(judge):
    taxonomy = load_default_taxonomy()
    domains = {"Fiction Books", "Films", "Beauty", "Money", "Combat Sports"}
    names = [name for id_, name in taxonomy.id_to_name.items() if taxonomy.domains[id_] in domains]
    assert len(names) >= 50
    assert run(judge.overlapping(names, [*TEXTS, "Winged eyeliner for beginners #makeup"])) == [5]


@pytest.mark.minilm
def test_a_score_depends_on_its_own_pair_alone(matcher, minilm):
    topics, texts = [*POSTS, "Soccer", "Video Games", "2024", "篮球"], [*TEXTS, "", "篮球比赛"]
    alone = [
        [ProfileMatcher(minilm, threshold=0.1).scores([topic], [text]).item() for text in texts]
        for topic in topics
    ]
    assert matcher.scores(topics, texts).tolist() == alone


@pytest.mark.minilm
def test_names_reach_the_broad_sections_of_a_taxonomy_without_hints(judge):
    expected = {"Bluegrass": 0, "Quilting": 1, "Badminton": 3, "Eyeliner": 4}
    assert run(judge.categorize(list(expected), SECTIONS)) == list(expected.values())
    assert [run(judge.categorize([name], SECTIONS))[0] for name in expected] == [0, 1, 3, 4]


@pytest.mark.minilm
@pytest.mark.parametrize(
    "taxonomy",
    [
        Taxonomy(SECTIONS.id_to_name, hints={3: "athletes"}),
        Taxonomy({**SECTIONS.id_to_name, **{n: f"Tax Form {n}" for n in range(5, 101)}}),
    ],
    ids=["with hints", "fine"],
)
def test_other_taxonomies_are_read_without_the_default_domains(judge, minilm, taxonomy):
    names = ["Bluegrass", "Reggae", "Quilting", "Eyeliner"]
    assert run(judge.categorize(names, taxonomy)) == Sorter(taxonomy, minilm).categorize(names)


@pytest.mark.minilm
def test_the_matcher_of_cite_and_the_baselines_uses_no_category_profiles(minilm):
    matcher = minilm_matcher()
    about = matcher.scores(list(POSTS), TEXTS) >= matcher.threshold
    assert [row.nonzero()[0].tolist() for row in about] == [[], [], [], [], [4]]
