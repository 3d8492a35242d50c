"""The likes and dislikes of the baselines and controls."""

import asyncio

import pytest

from gistbench.download import open_dataset
from gistbench.profilers.baselines import BASELINES
from gistbench.profilers.controls import CONTROLS
from gistbench.records.engagement import History
from gistbench.records.taste import TasteProfile
from gistbench.tests.embedded.conftest import dataset_of, setting_of

PROFILERS = BASELINES | CONTROLS
TOPICS = (  # noqa: SIM905
    "Chess Golf Jazz Yoga Tennis Anime Poker Opera Boxing Sushi Ballet Fishing"
).split()


@pytest.fixture(scope="module")
def mock():
    return open_dataset("mock")


def taste(profiler, history):
    return asyncio.run(profiler.taste(history, None))


def taste_in(signals_by_topic, name="baseline:keywords", kind="lexical", **dataset_options):
    rows = [(code, f"#{topic}") for topic, codes in signals_by_topic.items() for code in codes]
    dataset = dataset_of(rows, **dataset_options)
    return taste(PROFILERS[name](setting_of(dataset, kind)), dataset.history("u"))


def test_a_topic_counts_by_its_grades_against_the_users_mean_and_by_its_size():
    """The mean grade is 42 / 21 = 2, so Chess has 2 / 7, Golf 5 / 15, Jazz 0, Yoga -4 / 7 and
    Opera -3 / 8. By its mean grade alone, Chess would lead Golf."""
    signals = {
        "Chess": ["E+"] * 2,
        "Golf": ["E+"] * 5 + ["I+"] * 5,
        "Jazz": ["E+", "I+", "I+", "I-"],
        "Yoga": ["E-"] * 2,
        "Opera": ["I-"] * 3,
    }
    assert taste_in(signals) == TasteProfile(("Golf", "Chess"), ("Yoga", "Opera"))
    assert taste_in(signals, "control:opposite") == TasteProfile(
        ("Yoga", "Opera"), ("Golf", "Chess")
    )


@pytest.mark.parametrize("name", BASELINES)
def test_being_shown_a_topic_most_is_not_liking_it(name, kind):
    signals = {"Bitcoin": ["I+"] * 3 + ["I-"] * 7, "Chess": ["E+"] * 6, "Cats": ["I+"] * 6}
    profile = taste_in(signals, name, kind)
    assert profile.likes == ("Chess", "Cats")
    assert profile.dislikes in [("Bitcoin",), ("Cryptocurrency",)]


def test_a_baseline_gives_five_of_each_and_everything_the_ten_most_shown():
    signals = {topic: ["E-" if n % 2 else "E+"] * (14 - n) for n, topic in enumerate(TOPICS)}
    assert taste_in(signals) == TasteProfile(tuple(TOPICS[:10:2]), tuple(TOPICS[1:10:2]))
    assert taste_in(signals, "control:everything") == TasteProfile(tuple(TOPICS[:10]))


def test_only_the_twenty_most_shown_topics_are_weighed():
    common = {f"Topic{letter}": ["I+"] * 3 for letter in "abcdefghijklmnopqrtu"}
    assert taste_in(common | {"Chess": ["E+"] * 2}).likes == ()
    assert taste_in(common | {"Chess": ["E+"] * 4}).likes == ("Chess",)


def test_in_a_log_of_one_signal_the_most_shown_topics_are_the_likes():
    signals = {topic: ["I+"] * (14 - n) for n, topic in enumerate(TOPICS)}
    assert taste_in(signals, signals=["implicit_positive"]) == TasteProfile(tuple(TOPICS[:5]))


@pytest.mark.parametrize("name", [*BASELINES, "control:everything", "control:opposite"])
def test_an_empty_history_shows_no_taste(name, mock):
    assert taste(PROFILERS[name](setting_of(mock)), History("u", [])) == TasteProfile()


def test_popular_has_one_list_for_everyone(mock):
    popular = CONTROLS["control:popular"](setting_of(mock))
    (profile,) = {taste(popular, mock.history(user)) for user in mock.user_ids}
    assert (len(profile.likes), profile.dislikes) == (10, ())


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_has_another_users_lists(mock, seed):
    setting = setting_of(mock, seed=seed)
    keywords = BASELINES["baseline:keywords"](setting)
    owners = {taste(keywords, mock.history(user)): user for user in mock.user_ids}
    for user in mock.user_ids:
        assert owners[taste(CONTROLS["control:shuffled"](setting), mock.history(user))] != user


def test_random_names_follow_the_user_and_the_seed_and_not_the_history(mock):
    def drawn(history, seed=1):
        return taste(CONTROLS["control:random"](setting_of(mock, seed=seed)), history)

    profile = drawn(mock.history("user_1"))
    assert len(profile.likes) == 5
    assert len({*profile.likes, *profile.dislikes}) == 10
    assert profile == drawn(History("user_1", []))
    assert profile not in (drawn(History("user_2", [])), drawn(History("user_1", []), seed=2))
