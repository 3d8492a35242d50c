"""`audit contamination --corpus`: the longest run of each text in one document."""

import gzip
import json
import random
import tracemalloc
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd
import pytest

from gistbench.contamination import corpus
from gistbench.contamination.corpus import RunSearch, search_corpus
from gistbench.tests.contamination.standins import dataset_of
from gistbench.tests.standin import write_rows

WHOLE = "The crows brought me a small brass button from the café"
PART = "one two three four five six seven eight nine ten eleven twelve"
SPLIT = "north south east west up down left right"
CHINESE = "他带了瓶开过封的茅台被拦下"
ROWS = [
    ("u", str(n), text, "explicit_positive")
    for n, text in enumerate([WHOLE, PART, SPLIT, CHINESE, "Too short to test"])
]
DOCUMENTS = [
    f'He said: "{WHOLE.upper()}!"'.replace(" ME ", "\nME\t"),
    "two three four five six seven eight nine ten. Too short to test. north south east west",
    f"up down left right {CHINESE}",
]


def as_json_lines():
    lines = "".join(json.dumps({"text": text}) + "\n" for text in DOCUMENTS)
    Path("corpus/c.jsonl.gz").write_bytes(gzip.compress(lines.encode()))


def as_chats():
    chats = [{"messages": [{"role": "user", "content": text}]} for text in DOCUMENTS]
    Path("corpus/c.json").write_text(json.dumps(chats, indent=1))


def as_parquet():
    pd.DataFrame({"turns": [[{"said": text}] for text in DOCUMENTS]}).to_parquet("corpus/c.parquet")


def as_files():
    for n, text in enumerate(DOCUMENTS):
        Path(f"corpus/{n}.txt").write_text(text, encoding="utf-16" if n else "utf-8")


def as_web_pages():
    for n, text in enumerate(DOCUMENTS):
        Path(f"corpus/{n}.html").write_bytes(f"<!DOCTYPE html><p>{text}</p>".encode())


@pytest.fixture
def search(cli):
    write_rows("log.csv", ROWS)
    Path("corpus").mkdir()

    def invoke(*arguments, **expected):
        line = ("audit", "contamination", "-d", "log.csv", "--corpus", "corpus")
        return cli(*line, *arguments, **expected)

    return invoke


@pytest.mark.parametrize("write", [as_json_lines, as_chats, as_parquet, as_files, as_web_pages])
def test_every_format_gives_the_overlap_worked_out_by_hand(search, write):
    write()
    found = json.loads(search("--json").stdout)["corpus"]
    assert [found[key] for key in ("testable", "untestable", "matched", "whole")] == [4, 1, 3, 2]
    assert found["mean_overlap"] == pytest.approx((1 + 9 / 12 + 0 + 1) / 4)
    assert found["examples"][2] == {"text": PART, "words": 12, "longest_run": 9}


def test_a_file_that_cannot_be_read_is_never_taken_for_one_without_overlap(search):
    Path("corpus/c.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd" + random.Random(0).randbytes(300))
    assert "nothing that can be searched" in search(exit_code=2).stderr
    Path("corpus/README").write_text("Nothing of the log.")
    printed = search().stdout
    assert "Not read: corpus/c.jsonl.zst" in printed and "inconclusive" in printed
    Path("corpus/c.jsonl.zst").unlink()
    assert "none found" in search().stdout


def test_the_runs_are_those_that_difflib_finds_across_blocks(monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_WORDS", 300)
    rng = random.Random(0)
    texts = [rng.choices("ab", k=rng.randint(8, 40)) for _ in range(25)]
    documents = [rng.choices("aabbc", k=rng.randint(1, 400)) for _ in range(6)]
    documents[3] += texts[0]
    search = RunSearch([" ".join(text) for text in texts])
    for document in documents:
        for word in [*document, None]:
            search.read(word)
    longest = [
        max(SequenceMatcher(None, text, one, False).find_longest_match().size for one in documents)
        for text in texts
    ]
    assert len(set(longest)) > 5
    assert search.longest_runs().tolist() == [size if size >= 8 else 0 for size in longest]


def test_memory_does_not_grow_with_a_corpus_of_one_line(monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_WORDS", 2000)
    monkeypatch.setattr(corpus, "PIECE_CHARACTERS", 5000)
    dataset = dataset_of(ROWS)

    def peak(copies):
        Path("c.txt").write_text(f"{WHOLE} " * copies + PART, encoding="utf-8")
        tracemalloc.start()
        found = search_corpus(dataset, ["c.txt"])
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (found.whole, found.words) == (2, 11 * copies + 12)
        return most

    small = peak(1000)
    assert peak(8000) < 1.2 * small
