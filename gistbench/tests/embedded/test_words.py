import pytest

from gistbench.embeddings.words import alternatives, listed, stem, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#CollegeFootball#NFLHighlights", "College Football NFL Highlights"),
        ("#dogtraining #dogsofinstagram", "dog training dogs of instagram"),
        ("#carpet #SpaceX #iPhone", "carpet SpaceX iPhone"),
        ("#80sMusic #street_food", "80s Music street food"),
        ("R&B, it’s https://example.com/x @someone", "R&B it's"),
    ],
)
def test_words(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    "forms", ["Puppies puppy puppy's", "Movies film", "cafés Cafe", "matches match", "shoes shoe"]
)
def test_forms_share_a_stem(forms):
    assert len({stem(form) for form in forms.split()}) == 1


def test_a_name_lists_its_topics():
    assert alternatives("Skiing, Skating and More") == ["Skiing", "Skating"]
    assert listed("Film, TV & Video,") == ["Film", "TV", "Video"]
