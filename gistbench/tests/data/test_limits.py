"""A file that expands too far is refused in every form. The limits are scaled down here."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pandas as pd
import pytest

from gistbench.errors import InputError
from gistbench.files import decoding, delimited, expansion, read_json, read_table, read_text
from gistbench.tests.data.logs import HEADER, csv_text, load, refusal, save
from gistbench.tests.data.test_saved_forms import workbook

ROW = ["u", "1", "a", "implicit_positive", ""]
BLANK = b"\n" * 2_000_000
# Its fault comes first, so the limit is only named if it is checked before any row is parsed.
CSV = csv_text([[*ROW, "one field too many"]]).encode() + BLANK


@pytest.fixture(autouse=True)
def one_megabyte(monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 1_000_000)
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_VALUE_BYTES", 3_000_000)


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(name, content):
    file, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def parquet(texts, **options):
    frame = pd.DataFrame([[*ROW[:2], text, *ROW[3:]] for text in texts], columns=HEADER)
    return frame.to_parquet(**{"compression": "zstd", **options})


PART = csv_text([ROW]).encode() + BLANK[:400_000]
TOO_LARGE = {
    "log.csv.gz": lambda: gzip.compress(CSV),
    "log.csv.bz2": lambda: bz2.compress(CSV),
    "log.csv.xz": lambda: lzma.compress(CSV),
    "bom.csv.gz": lambda: gzip.compress(b"\xef\xbb\xbf" + CSV),
    "latin.csv.gz": lambda: gzip.compress(b"\xe9" + CSV),
    "array.json.gz": lambda: gzip.compress(b"[" + BLANK),
    "lines.jsonl.gz": lambda: gzip.compress(b"{}\n" + BLANK),
    "log.zip": lambda: zipped({"log.csv": CSV}),
    "log.tar.gz": lambda: tarred("log.csv", CSV),
    "tar-in.zip": lambda: zipped({"log.tgz": tarred("log.csv", CSV)}),
    "parts.zip": lambda: zipped({f"{n}.csv": PART for n in range(3)}),
    "gzipped-parts.zip": lambda: zipped({f"{n}.csv.gz": gzip.compress(PART) for n in range(3)}),
    "log.xlsx": lambda: zipped({"xl/sharedStrings.xml": BLANK}),
    "log.parquet": lambda: parquet(["x" * 2_000_000]),
    "log.parquet.gz": lambda: gzip.compress(b"PAR1" + BLANK),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_great_an_expansion_is_refused(name):
    assert f"{name} expands to more than 1 MB. The limit is 200" in refusal(TOO_LARGE[name](), name)


@pytest.mark.parametrize("read", [read_text, read_json, lambda path: read_table(path, [])])
def test_every_reader_has_the_limit(read):
    with pytest.raises(InputError, match="expands to more than 1 MB"):
        read(save(gzip.compress(CSV), "file.gz"))


@pytest.mark.parametrize("text", ["x" * 10_000, ["x" * 10_000], {"title": "x" * 10_000}])
def test_a_text_that_parquet_stores_once_counts_for_every_row(text):
    names = {"text_columns": ("object_text.title",)} if isinstance(text, dict) else {}
    assert load(parquet([text] * 250), "log.parquet", **names).engagement_count == 250
    assert "more than 3 MB of values" in refusal(parquet([text] * 350), "log.parquet", **names)


def test_a_workbooks_values_count_for_every_row(monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED_BYTES", 10**8)
    book = workbook(log=[HEADER, *[[*ROW[:2], "x" * 30_000, ROW[3]]] * 110])
    assert "MB of values" in refusal(book, "log.xlsx")


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.tar.gz"])
def test_a_large_log_that_compresses_as_real_ones_do_is_read(name):
    draw = random.Random(1).randrange
    content = csv_text([[draw(99), draw(9999), "text " * 20, *ROW[3:]] for _ in range(20_000)])
    plain = content.encode()
    assert len(plain) > 2 * expansion.ALWAYS_ALLOWED_BYTES
    forms = {"log.csv.gz": gzip.compress(plain), "log.tar.gz": tarred("log.csv", plain)}
    assert load(forms.get(name, plain), name).engagement_count == 20_000


def test_an_archive_does_not_count_its_member_twice():
    assert load(tarred("log.csv", PART + PART), "log.tar.gz").engagement_count == 2


def test_a_file_that_is_read_whole_has_a_limit(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_DOCUMENT_BYTES", 2_000_000)
    assert read_json(save(b"[]" + BLANK[:-2], "a.json")) == []
    assert "larger than 2 MB" in refusal(b"[]" + BLANK[:-1], "a.json")


def test_an_endless_line_or_quoted_field_names_the_limit(monkeypatch):
    for module in (decoding, delimited):
        monkeypatch.setattr(module, "MAX_LINE_CHARACTERS", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    for rows_before in (0, 60):
        message = refusal(csv_text([ROW] * rows_before) + "x" * 5000)
        assert f"line {rows_before + 2} is longer than 1,000 characters" in message
    message = refusal(csv_text([[*ROW[:2], "line\n" * 1000, *ROW[3:]]]))
    assert "line 2 has a double quote that is not closed within the limit of 1,000" in message
