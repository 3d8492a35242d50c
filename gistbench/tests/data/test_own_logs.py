import json

import pytest

from gistbench.data.rows import signal_counts
from gistbench.download import open_dataset
from gistbench.tests.data.logs import clean_digest, contents, csv_text, load, refusal, save

RATINGS = "member;film;stars\na;1;5\na;2;3,5\na;3;2\na;4;\na;5;0\n"
FILMS = "id,title,genre\n1,Alien,Horror\n2,Heat,\n3,Up,Family\n4,Big,Comedy\n5,Jaws,Horror\n"
RATED = {
    "columns": {"user_id": "member", "object_id": "film"},
    "rating_column": "stars",
    "items": "films.csv",
    "text_columns": ("title", "genre"),
}


def test_columns_and_events_are_mapped_from_the_command_line(cli):
    text = csv_text().replace("user_id", "Member").replace("explicit_positive", "Thumbs Up")
    save(text + "u,9,x,login,\n")
    flags = ["--column", "user_id=member", "--signal", "thumbs_up=explicit_positive"]
    result = cli("inspect", "log.csv", "--json", *flags, "--signal", "login=drop")
    assert json.loads(result.stdout)["digest"] == clean_digest()
    assert "dropped 1 where interaction_type is 'login'" in result.stderr
    assert (
        "line 7: interaction_type is 'login'"
        in cli("inspect", "log.csv", *flags, exit_code=2).stderr
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--column", "member=user_id"], "Our name comes first"),
        (["--column", "user_id"], "not of the form OURS=YOURS"),
        (["--column", "interaction_time=when"], "missing the required column when"),
        (["--signal", "like=explicit_postive"], "Did you mean 'explicit_positive'?"),
        (["--liked-from", "2"], "must be below"),
        (["--encoding", "klingon"], "no encoding 'klingon'"),
    ],
)
def test_a_wrong_flag_is_refused(cli, flags, message):
    assert message in cli("inspect", save(csv_text()), *flags, exit_code=2).stderr


def test_ratings_and_an_item_table(caplog):
    save(FILMS, "films.csv")
    assert contents(load(RATINGS, **RATED)) == [
        ("a", "1", "Alien | Horror", "explicit_positive"),
        ("a", "2", "Heat", "implicit_positive"),
        ("a", "3", "Up | Family", "explicit_negative"),
        ("a", "4", "Big | Comedy", "implicit_positive"),
        ("a", "5", "Jaws | Horror", "implicit_positive"),
    ]
    assert "--signal 0=explicit_negative" in caplog.text
    moved = load(RATINGS, **RATED, liked_from=3.5, signals={"0": "explicit_negative"})
    assert signal_counts(moved.rows) == {
        "explicit_positive": 2,
        "implicit_positive": 1,
        "explicit_negative": 2,
    }


def test_rows_without_an_item_are_counted_and_warned_of(caplog):
    save(FILMS[: FILMS.index("3,Up")], "films.csv")
    assert load(RATINGS, **RATED).counts.dropped == {"its object is not in the item table": 3}
    assert "ONLY 40.0% OF ROWS FOUND THEIR ITEM" in caplog.text


def test_an_item_with_two_texts_or_a_rating_that_is_no_number_is_refused():
    save(FILMS + "2,Cold,\n", "films.csv")
    assert "line 7: the object '2' has another text at films.csv, line 3" in refusal(
        RATINGS, **RATED
    )
    assert "line 7: stars is 'good', not a number" in refusal(RATINGS + "a;1;good\n", **RATED)


def test_a_converted_log_needs_no_flags(cli):
    cli("convert", "log", save(csv_text()), "-o", "out.csv", "--object-name", "recipe")
    dataset = open_dataset("out.csv")
    assert (dataset.digest, dataset.config.object_name) == (clean_digest(), "recipe")
