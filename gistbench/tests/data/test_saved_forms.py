"""A log gives one digest however it was saved, or a message that names the line."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import unicodedata
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gistbench.data import Layout
from gistbench.download import open_dataset
from gistbench.errors import InputError
from gistbench.files import delimited
from gistbench.files.columns import Request
from gistbench.files.tables import stream_tables
from gistbench.tests.data.logs import (
    HEADER,
    ROWS,
    clean_digest,
    contents,
    csv_text,
    load,
    refusal,
    save,
    with_column,
)

CLEAN = csv_text()
FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
TOP = "user_id,object_id,interaction_type,object_text\n"


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


FORMS = {
    "semicolons.csv": csv_text(delimiter=";"),
    "tabs.txt": csv_text(delimiter="\t"),
    "bars.csv": csv_text(delimiter="|"),
    "spaces.txt": csv_text(delimiter=" "),
    "quoted.csv": csv_text(quoting=csv.QUOTE_ALL),
    "spaced.csv": csv_text(quoting=csv.QUOTE_ALL).replace('","', '", "').replace('"NA",', '"NA" ,'),
    "backslashes.csv": csv_text(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.csv": CLEAN.rstrip(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16-no-bom.csv": CLEAN.encode("utf-16-le"),
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.encode("mac_roman"),
    "nfd.csv": unicodedata.normalize("NFD", CLEAN),
    "nbsp.csv": CLEAN.replace("la maison", "la\xa0maison\xa0"),
    "header.csv": csv_text(header=["User ID", " objectId", "OBJECT-TEXT ", *HEADER[3:]]),
    "labels.csv": CLEAN.replace("implicit_positive", " Implicit Positive"),
    "title.csv": "sep=;\nExport, January, by user_id\n\n" + csv_text(delimiter=";"),
    "empty-rows.csv": CLEAN.replace("\nNA", "\n\n  \n,,,,\nNA") + ",,,,\n\n",
    "joined.csv": csv_text(ROWS[:2]) + "\ufeff" + csv_text(ROWS[2:]),
    "index.csv": FRAME.to_csv(),
    "reversed.csv": FRAME[HEADER[::-1]].to_csv(index=False),
    "trailing-separator.csv": csv_text([[*row, ""] for row in ROWS]),
    "ragged.csv": csv_text(
        [[*ROWS[0], "a note"], ROWS[1], [*ROWS[2], "", "", " "], ROWS[3]], [*HEADER, "notes"]
    ),
    "header-separator.csv": csv_text(header=[*HEADER, ""]),
    "mixed-line-ends.csv": CLEAN.replace("\n007", "\r007").replace("\nNA", "\r\nNA"),
    "guarded-ids.csv": CLEAN.replace("007", '="007"'),
    "log.CSV.GZ": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "fast.csv.bz2": bz2.compress(CLEAN.encode(), compresslevel=1),
    "log.jsonl.xz": lzma.compress(LINES.encode()),
    "lines.json": LINES.replace("\n", "\r\n\r\n"),
    "lines.txt": LINES.encode("utf-16"),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "pretty.jsonl": "// exported\n" + "\n".join(json.dumps(one, indent=1) for one in RECORDS),
    "wrapped.json": json.dumps({"count": 4, "events": RECORDS}),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "log.parquet": FRAME.to_parquet(),
    "log.xlsx": workbook(
        notes=[["Exported on Monday"]],
        data=[
            ["Engagements"],
            [],
            [None, *HEADER],
            *([None, *row[:4], datetime.fromisoformat(row[4])] for row in ROWS),
        ],
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_saved_form_gives_the_clean_digest(name):
    assert load(FORMS[name], name).digest == clean_digest()


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_folder_or_archive_is_one_log(packing):
    save(csv_text(ROWS[:2]), "parts/a.csv")
    save(FRAME[2:].astype({HEADER[4]: "datetime64[ns]"}).to_parquet(), "parts/b/c.parquet")
    for litter in ("README.txt", "_SUCCESS", "._a.csv"):
        save("not data", f"parts/{litter}")
    dataset = open_dataset(shutil.make_archive("parts", packing, "parts") if packing else "parts/")
    assert (dataset.name, dataset.digest) == ("parts", clean_digest())


def test_nested_json_is_reached_with_dots_and_lists_are_joined():
    line = {"who": {"id": 5}, "object_id": 1, "tags": ["a", "b"], HEADER[3]: "explicit_positive"}
    dataset = load(json.dumps(line), "x.json", columns={"user_id": "who.id", "object_text": "tags"})
    assert contents(dataset) == [("5", "1", "a, b", "explicit_positive")]


def test_dots_reach_into_a_list_of_objects():
    line = RECORDS[0] | {"by": [{"name": "Ann", "band": {"name": "Oaks"}}, 7, {"name": "Bo"}]}
    dataset = load(json.dumps([line]), "x.json", text_columns=("by.name", "by.band.name"))
    assert contents(dataset)[0][2] == "Ann, Bo | Oaks"


def test_recboles_files_may_be_separated_by_spaces():
    save("item_id:token\ttitle:token_seq\n1\tGlow Orb\n2\tSky Race\n", "games.item")
    dataset = load(
        "user_id:token item_id:token rating:float\n7 1 5\n7 2 1\n",
        "games.inter",
        columns={"user_id": "user_id:token", "object_id": "item_id:token"},
        rating_column="rating:float",
        items="games.item",
        text_columns=("title:token_seq",),
    )
    assert contents(dataset) == [
        ("7", "1", "Glow Orb", "explicit_positive"),
        ("7", "2", "Sky Race", "explicit_negative"),
    ]


def test_an_empty_field_between_spaces_shifts_nothing():
    content = 'user_id object_id note object_text interaction_type\nu 1  "a b" explicit_positive\n'
    assert contents(load(content)) == [("u", "1", "a b", "explicit_positive")]


def test_the_lines_in_a_second_encoding_are_counted():
    row = "u,1,explicit_positive,café\n"
    content = (TOP + row * 2).encode() + row.encode("cp1252") * 3
    assert "line 4 is not UTF-8, though other lines are. Correct the 3 lines" in refusal(content)


@pytest.mark.parametrize(("first", "last"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_second_encoding_is_found_past_the_sample(first, last):
    rows = "u,1,explicit_positive,Crème brûlée\n" * 2000
    message = refusal((TOP + rows).encode(first) + rows.encode(last))
    assert f"line {2 if last == 'utf-8' else 2002} is not UTF-8, though other lines are" in message


def test_one_accent_is_found_after_megabytes_of_ascii():
    rows = f"u,1,explicit_positive,{'a' * 1000}\n" * 2000 + "v,2,explicit_positive,Crème brûlée\n"
    assert contents(load((TOP + rows).encode("cp1252")))[-1][2] == "Crème brûlée"


def test_a_stray_quote_never_swallows_rows():
    texts = ['"Heroes', "plain", '"Weird Al" Yankovic', 'a 7" single']
    lines = "".join(f"u,{at},explicit_positive,{text}\n" for at, text in enumerate(texts))
    assert [row[2] for row in contents(load(TOP + lines))] == texts


SWALLOWING = (
    TOP + 'u,1,explicit_positive,"Orb\nu,2,explicit_positive,b\nu,3,explicit_positive,12"\n'
)


def test_two_stray_quotes_in_tsv_are_text():
    assert [row[2] for row in contents(load(SWALLOWING.replace(",", "\t")))] == ['"Orb', "b", '12"']


@pytest.mark.parametrize(
    "content",
    [
        SWALLOWING,
        SWALLOWING.replace(",", ", "),
        SWALLOWING.replace(",", ";").replace("b\n", "b\n\n"),
    ],
)
def test_two_stray_quotes_that_make_valid_csv_need_a_flag(content):
    assert "line 2 has a double quote that may be stray" in refusal(content)
    assert "--quotes stray" in refusal(content, skip_incomplete=True)
    assert [row[2] for row in contents(load(content, quotes="stray"))] == ['"Orb', "b", '12"']
    assert load(content, quotes="paired").engagement_count == 1


def test_a_text_of_several_lines_is_not_taken_for_rows(cli):
    assert load(TOP + 'u,1,explicit_positive,"Soup\nSalt, leek, cream, dill"\n').object_count == 1
    cli("convert", "log", save(SWALLOWING), "--quotes", "paired", "-o", "out.csv")
    assert open_dataset("out.csv").object_count == 1


def test_a_carriage_return_inside_a_text_does_not_end_the_row():
    content = "user_id,object_text,object_id,interaction_type\nu,one\rtwo,1,explicit_positive\n"
    assert contents(load(content)) == [("u", "1", "one two", "explicit_positive")]


def test_ids_of_a_float_column_are_read_as_whole_numbers_aloud(caplog):
    caplog.set_level("INFO")
    assert load(csv_text(with_column("user_id", ["1.0", "1.0", "2.0", "1.0"]))).user_ids == [
        "1",
        "2",
    ]
    assert "written like 1.0" in caplog.text
    assert load(csv_text(with_column("user_id", ["1.0", "1", "1", "1"]))).user_ids == ["1", "1.0"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Как приготовить борщ дома: простой рецепт для всей семьи"),
        ("cp932", "東京でいちばんおいしいラーメンの作り方を紹介します"),
        ("gb18030", "今天我们一起学习如何在家里做一道好吃的红烧肉"),
    ],
)
def test_another_script_is_never_read_as_western(encoding, text, caplog):
    much = csv_text(with_column("object_text", [text] * 4)).encode(encoding)
    assert contents(load(much))[0][2] == text
    assert "is not UTF-8" in caplog.text
    little = f"{TOP}u,1,explicit_positive,{text[:1]}\n".encode(encoding)
    assert "line 2 is not UTF-8, and its encoding cannot be told" in refusal(little)
    assert contents(load(little, encoding=encoding))[0][2] == text[:1]


REFUSALS = {
    "rounded.csv": (
        CLEAN.replace("122000000000000001", "1.22E+17"),
        "line 3: object_id is 1.22E+17",
    ),
    "error.csv": (CLEAN.replace("NA,", "#NAME?,"), "line 4: user_id is #NAME?"),
    "no-id.csv": (CLEAN + ",5,x,explicit_positive,\n", "line 7: user_id is empty"),
    "wide.csv": (TOP + "u,1,explicit_positive,a, b\n", "line 2 has 5 fields, and the header has 4"),
    "short.csv": (CLEAN + "Total: 4\n", "line 7 has 1 field"),
    "open-quote.csv": (TOP + 'u,1,explicit_positive,"a, b\nu,2,x,y\n', "line 2 has a double quote"),
    "returns.csv": (CLEAN + "a\r" * 200_000, "line 7 has 1 field"),
    "inner-quotes.csv": (TOP + '"u","1","explicit_positive","a "b" c"\n', "line 2 has a double"),
    "stray-among-quoted.csv": (CLEAN + 'u,1,"Orb,explicit_positive,\n', "line 7 has a double"),
    "extra-field.csv": (
        TOP + "u,1,explicit_positive,a,\nu,2,explicit_positive,b,c\n",
        "line 3 has 5 fields, and the header has 4",
    ),
    "after-short-rows.csv": (
        csv_text([*ROWS, ["u", "1", "t", "like", "", ""]], [*HEADER, "notes"]),
        "line 7: interaction_type is 'like'",
    ),
    "twice.csv": (csv_text(header=[*HEADER[:4], "user_id"]), "2 columns that could be user_id"),
    "mixed.csv": (CLEAN.encode() + b"u,1,caf\xe9,explicit_positive,\n", "line 7 is not UTF-8"),
    "colons.csv": (CLEAN.replace(",", "::"), "Separate columns by commas, tabs"),
    "typed.inter": ("user_id:token item_id:token\n1 2\n", "It has: user_id:token, item_id:token."),
    "page.html": ("<!DOCTYPE html>\n<html><body>Watched</body></html>", "is a web page"),
    "list.xml": ('<?xml version="1.0"?>\n<!--\n By a site\n-->\n<list/>', "XML is not read"),
    "bare.txt": ('<log v="1">\n <row user_id="a"/>\n</log>'.encode("utf-16"), "XML is not read"),
    "no-texts.csv": (
        csv_text(with_column("object_text", ["a", "", "", ""])),
        "empty in 3 of the 4",
    ),
    "empty.csv": ("", "has no rows"),
    "header-only.csv": (TOP, "has no rows"),
    "field.csv": (f"{TOP}u,1,explicit_positive,{'x' * 1_000_001}\n", "line 2 has a field of more"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    "cut.parquet": (FRAME.to_parquet()[:-20], "not a whole Parquet file"),
    "cut.xlsx": (FORMS["log.xlsx"][:-200], "cannot be read as an xlsx"),
    "cut.jsonl": (LINES[:-30], "line 4 is not valid JSON"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "old or password-protected"),
    "picture.csv": (b"\xff\xd8\xff\xe0\x00\x10JFIF", "not a text file"),
    "key.jsonl": (
        LINES + '{"user_id": 1, "user_id": 2}',
        "line 5: the key 'user_id' is given twice",
    ),
    "scalar.json": ("[1, 2]", "record 1 is 1"),
    "deep.json": ("[" * 100_000, "nested more than 100 levels"),
    "digits.json": ("[" + "1" * 5000 + "]", "digits.json"),
    "rounded.xlsx": (
        workbook(a=[HEADER, ROWS[0], ["u", 122000000000000001, *ROWS[0][2:]]]),
        "sheet 'a', row 3: object_id is 1.22e+17",
    ),
    "sheets.xlsx": (workbook(a=[HEADER, ROWS[0]], b=[HEADER, *ROWS]), "several sheets: 'a', 'b'"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_cause_and_the_place(name):
    content, message = REFUSALS[name]
    assert message in refusal(content, name)


def test_an_accent_in_the_last_byte_is_not_taken_for_utf8():
    assert contents(load(f"{TOP}u,1,explicit_positive,café".encode("cp1252")))[0][2] == "café"


def test_a_sheet_can_be_named():
    assert load(REFUSALS["sheets.xlsx"][0], "x.xlsx", sheet="B").digest == clean_digest()


def test_an_empty_text_is_kept_with_a_warning(caplog):
    assert load(csv_text(with_column("object_text", ["a", "", "a", "b"]))).engagement_count == 4
    assert "empty in 1 row (first: log.csv, line 3)" in caplog.text


def test_a_late_fault_is_placed_after_many_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    assert load(csv_text(ROWS * 50) + ",,,,\n" + csv_text()).engagement_count == 204
    with pytest.raises(InputError, match="line 252: interaction_type is 'like'"):
        open_dataset(save(csv_text([*ROWS * 50, ["u", "1", "t", "like", ""]])), Layout())


CELLS = st.text('xy," \n\r', max_size=5).map("a{}z".format)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_what_a_csv_writer_wrote_is_read_back_with_its_lines(monkeypatch, rows, line_end):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 12)
    written = [csv_text([], row, lineterminator="\r\n")[:-2] + line_end for row in rows]
    heights = [len(row.splitlines()) for row in written]
    records = stream_tables(save("a,b\n" + "".join(written)), Request(["a", "b"], quotes="paired"))
    assert [(record.place, *record.values.values()) for record in records] == [
        (f"log.csv, line {2 + sum(heights[:at])}", *row) for at, row in enumerate(rows)
    ]
