import json

import pandas as pd
import pytest
import tomli_w

import gistbench
from gistbench.data.rows import signal_counts
from gistbench.download import open_dataset
from gistbench.tests.data.logs import (
    HEADER,
    ROWS,
    clean_digest,
    contents,
    csv_text,
    load,
    refusal,
    save,
)
from gistbench.tests.stores import query

RATINGS = "member;film;stars\na;1;5\na;2;3,5\na;3;2\na;4;\na;5;3\n"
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
        (["--column", "user_id"], "not of the form NAME=VALUE"),
        (["--column", "interaction_time=when"], "missing the required column when"),
        (["--signal", "like=explicit_postive"], "Did you mean 'explicit_positive'?"),
        (["--liked-from", "2"], "must be below"),
        (["--encoding", "klingon"], "no encoding 'klingon'"),
        (["--set", "user=me"], "Did you mean 'user_id'?"),
        (["--set", "user_id="], "not of the form NAME=VALUE"),
        (["--set", "interaction_type=watched"], "'watched' is not one of explicit_positive"),
        (["--set", "user_id=me", "--column", "User ID=x"], "from --set or from --column"),
        (["--set", "interaction_type=x", "--rating-column", "x"], "or from --rating-column"),
    ],
)
def test_a_wrong_flag_is_refused(cli, flags, message):
    assert message in cli("inspect", save(csv_text()), *flags, exit_code=2).stderr


def test_ratings_and_an_item_table():
    save(FILMS, "films.csv")
    assert contents(load(RATINGS, **RATED)) == [
        ("a", "1", "Alien | Horror", "explicit_positive"),
        ("a", "2", "Heat", "implicit_positive"),
        ("a", "3", "Up | Family", "explicit_negative"),
        ("a", "4", "Big | Comedy", "implicit_positive"),
        ("a", "5", "Jaws | Horror", "implicit_positive"),
    ]
    moved = load(RATINGS, **RATED, liked_from=3.5, signals={"3": "explicit_negative"})
    assert signal_counts(moved.rows) == {
        "explicit_positive": 2,
        "implicit_positive": 1,
        "explicit_negative": 2,
    }


def test_an_item_table_that_lacks_most_rows_is_refused(caplog):
    save(FILMS[: FILMS.index("3,Up")], "films.csv")
    message = refusal(RATINGS, **RATED)
    assert "films.csv has a text for only 2 of the 5 rows" in message
    assert "--skip-incomplete" in message
    dropped = load(RATINGS, **RATED, skip_incomplete=True).counts.dropped
    assert dropped == {"its object is not in the item table": 3}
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


VIEWS = "video,title\n1,Knots\n,The home page\n2,Nets\n"
VIEWS_OPTIONS = {
    "column": {"object_id": "video", "object_text": "title"},
    "set": {"user_id": "a=b", "interaction_type": "implicit_positive"},
    "skip_incomplete": True,
}


def test_each_refusal_names_the_next_flag(cli):
    command = ["convert", "log", save(VIEWS), "-o", "out.csv", "--json"]
    message = cli(*command, exit_code=2).stderr
    for flag in ("--set user_id=me", "--column object_id=", "--text-column", "--set interaction_"):
        assert flag in message
    command += ["--set", "user_id=a=b", "--set", "interaction_type=implicit_positive"]
    command += ["--column", "object_id=video", "--text-column", "title"]
    message = cli(*command, exit_code=2).stderr
    assert "line 3: video is empty" in message
    assert "--skip-incomplete" in message
    report = json.loads(cli(*command, "--skip-incomplete").stdout)
    assert (report["read"], report["dropped"]) == (3, {"video is empty": 1})
    assert contents(open_dataset("out.csv")) == [
        ("a=b", "1", "Knots", "implicit_positive"),
        ("a=b", "2", "Nets", "implicit_positive"),
    ]


def test_a_constant_replaces_a_column_aloud(caplog):
    assert load(csv_text(), constants={"User ID": "me"}).user_ids == ["me"]
    assert "--set user_id=me replaces that column of log.csv" in caplog.text


INCOMPLETE = {
    "user_id is empty": " ,5,x,explicit_positive,never",
    "object_id is empty": 'u,="",x,login,',
    "interaction_type is empty": "u,5,x,,",
    "object_text is empty": "u,5,,explicit_positive,",
    "the line has too few fields": "Total: 4",
}


@pytest.mark.parametrize("reason", INCOMPLETE)
def test_an_incomplete_row_is_skipped_whatever_else_it_holds(reason, cli):
    content = csv_text(ROWS[:2]) + INCOMPLETE[reason] + "\n" + csv_text(ROWS[2:])
    dataset = load(content, skip_incomplete=True)
    assert (dataset.digest, dataset.counts.read) == (clean_digest(), 5)
    assert dataset.counts.dropped == {reason: 1}
    assert f"dropped 1 where {reason}" in cli("inspect", "log.csv", "--skip-incomplete").stderr
    exit_code = 0 if reason == "object_text is empty" else 2
    assert "--skip-incomplete" in cli("inspect", "log.csv", exit_code=exit_code).stderr


def test_skipping_keeps_the_places_and_the_other_checks():
    content = csv_text() + ",5,x,explicit_positive,\nshort\nu,5,x,login,\n"
    assert "line 9: interaction_type is 'login'" in refusal(content, skip_incomplete=True)
    assert "line 7 has 6 fields" in refusal(csv_text() + "u,5,x,y,,z\n", skip_incomplete=True)
    message = refusal(csv_text([]) + "short\n", skip_incomplete=True)
    assert "No row of log.csv is left. Dropped: 1 where the line has too few fields" in message


def test_skipping_keeps_unrated_rows_and_applies_to_the_item_table(caplog):
    caplog.set_level("INFO")
    save(FILMS + ",No id,War\n", "films.csv")
    assert "--skip-incomplete" in refusal(RATINGS, **RATED)
    assert load(RATINGS, **RATED, skip_incomplete=True).engagement_count == 5
    assert "films.csv, dropped 1 where id is empty" in caplog.text


def test_a_star_stands_for_the_events_that_have_no_other_meaning():
    events = ["like", "", "hook", "implicit_negative"]
    content = csv_text([["u", event or "none", "x", event] for event in events], HEADER[:4])
    signals = {"like": "explicit_positive", "": "implicit_positive", "*": "drop"}
    dataset = load(content, signals=signals, skip_incomplete=True)
    assert [row[1] for row in contents(dataset)] == ["like", "none", "implicit_negative"]
    assert dataset.counts.dropped == {"interaction_type is 'hook'": 1}


def test_an_exports_other_tables_are_left_out_aloud(cli):
    save(csv_text(ROWS[:2]), "export/plays_0.csv")
    save(csv_text(ROWS[2:]), "export/plays_0.csv.1")
    save("user_id,Comment\n007,Hello\n", "export/comments.csv")
    save("[]", "export/follows.json")
    result = cli("inspect", "export", "--json")
    assert json.loads(result.stdout)["digest"] == clean_digest()
    assert "export/comments.csv, export/follows.json" in result.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plays_1.csv", "who,what\n1,2\n"),
        ("plays_1.csv", ""),
        ("older.csv", csv_text().replace("object_text", "title")),
        ("wish list.csv", csv_text()),
    ],
)
def test_a_table_that_may_or_may_not_be_a_part_is_refused(cli, name, content):
    save(csv_text(), "export/plays_0.csv")
    save("Date,Comment\n2024-01-01,Hello\n", "export/comments.csv")
    save(content, f"export/{name}")
    advice = "give a path or a pattern" if content else "plays_1.csv has no rows"
    assert advice in cli("inspect", "export", exit_code=2).stderr


def test_a_pattern_reads_its_files_and_none_is_overwritten(cli, server):
    save(csv_text(ROWS[:2]), "a [1]/plays_0.csv")
    part = save(csv_text(ROWS[2:]), "a [1]/plays_1.csv")
    save(csv_text(), "a [1]/wishes.csv")
    pattern = "a [1]/plays_*.csv"
    assert (open_dataset(pattern).name, open_dataset(pattern).digest) == ("plays", clean_digest())
    assert "no file or dataset" in cli("inspect", "views_*.csv", exit_code=2).stderr
    run = ["run", "-d", pattern, "-m", "strong", "--base-url", server.url, "--results-db", "r.db"]
    for command in (run, ["convert", "log", pattern]):
        assert "already in use" in cli(*command, "-o", part, exit_code=2).stderr


@pytest.mark.parametrize("form", ["Watched {}", "{} angesehen", "Vous avez regardé {}", "{}"])
def test_a_text_that_is_only_a_link_is_incomplete(form):
    titles = ["Knots", "Nets", "Reef knot https://a.test/3", "https://a.test/4"]
    rows = [["u", at, form.format(title), "implicit_positive"] for at, title in enumerate(titles)]
    dataset = load(csv_text(rows, HEADER[:4]), skip_incomplete=True)
    assert [row[1] for row in contents(dataset)] == ["0", "1", "2"]
    assert dataset.counts.dropped == {"its text is only a link": 1}


def test_evaluate_takes_the_same_options(server):
    seen = []

    def mine(history):
        seen.extend(zip(history["user_id"], history["object_id"], strict=True))
        return []

    frame = pd.read_csv(save(VIEWS))  # in which the gap makes the ids floats
    gistbench.evaluate(frame, {"mine": mine}, judge="strong", base_url=server.url, **VIEWS_OPTIONS)
    assert seen == [("a=b", "1"), ("a=b", "2")]


def test_a_study_takes_the_same_options_and_its_store_gives_them_back(cli, server):
    study = {
        "results_db": "r.db",
        "run": {"base_url": server.url},
        "judge": {"model": "strong"},
        "datasets": [{"path": save(VIEWS), **VIEWS_OPTIONS}],
        "models": [{"model": "strong"}],
    }
    assert "dropped 1 where video" in cli("study", save(tomli_w.dumps(study), "a.toml")).stderr
    again = save(cli("study", "--from-store", "r.db").stdout, "b.toml")
    assert "dropped 1 where video" in cli("study", again).stderr
    assert query("SELECT count(*) FROM boards") == [(1,)]


def test_a_stores_study_reads_the_log_as_its_latest_run_did(cli, server):
    def make_again():
        study = cli("study", "--from-store", "r.db").stdout
        cli("study", save(study, "again.toml"))
        assert query("SELECT count(*) FROM boards") == [(1,)]
        return study

    log = save("user_id,object_id,object_text,thumb\na,1,Alien,1\na,2,Heat,0\n", "thumbs.csv")
    layout = ("--rating-column", "thumb", "--liked-from", 1, "--disliked-to", 0)
    fixed = ("-m", "strong", "--base-url", server.url, "--results-db", "r.db")
    cli("run", "-d", log, *layout, *fixed)
    assert "disliked_to = 0" in make_again()
    cli("convert", "log", log, *layout, "-o", "converted.csv")
    cli("run", "-d", "converted.csv", *fixed)
    assert "rating_column" not in make_again()
