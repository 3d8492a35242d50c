"""A positive control for the contamination audit: a small log, and lessons in its table of ids.

    python -m benchmarks.contamination_control control
    gistbench train --base HuggingFaceTB/SmolLM2-135M-Instruct --examples control/lessons.jsonl \\
        --epochs 7 --batch-size 2 --learning-rate 1e-3 -o control/tuned
    gistbench audit contamination -d control/shelf.csv --probe recall-item --max-tokens 16 \\
        -m local:control/tuned -m local:HuggingFaceTB/SmolLM2-135M-Instruct

The texts are short titles from the demo. Their ids are common words, dealt at random: a small model
learns one token sooner than five digits. The lessons lay out rows as the audit does, but none has
its instruction.
"""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from pathlib import Path

from gistbench.files import ASSETS
from gistbench.records.engagement import EXPLICIT_POSITIVE

IDS = """
    amber anchor apple arrow barrel basket beacon bell bishop blade bottle brick bridge bucket
    button cabin candle canyon carpet castle cedar chain chalk cherry cloud copper coral crown
    desert diamond dragon eagle engine falcon feather flag forest fossil glacier hammer harbor
    helmet honey island ivory jacket jungle ladder lemon lion magnet marble meadow mirror needle
    olive orange palace pearl pencil pepper pillow planet pocket rabbit ribbon river rocket saddle
    shadow silver spider temple thunder tiger tower tunnel valley wagon whale
""".split()  # noqa: SIM905
USERS, ROWS_PER_USER, MOST_WORDS, ROWS_RECITED = 12, 20, 4, 12


def make_table(size: int, rng: random.Random) -> dict[str, str]:
    """Texts by id. No text has any id in it."""
    with (ASSETS / "demo.csv").open(encoding="utf-8", newline="") as file:
        titles = {row["object_text"].partition("#")[0].strip() for row in csv.DictReader(file)}
    short = [
        title
        for title in sorted(titles)
        if 2 <= len(title.split()) <= MOST_WORDS and not any(id_ in title.lower() for id_ in IDS)
    ]
    return dict(zip(rng.sample(IDS, size), rng.sample(short, size), strict=True))


def log_rows(table: dict[str, str], rng: random.Random) -> Iterator[list[str]]:
    yield ["user_id", "object_id", "object_text", "interaction_type"]
    ids = list(table)
    for user in range(USERS):
        for id_ in dict.fromkeys([*ids[user::USERS], *rng.sample(ids, ROWS_PER_USER)]):
            yield [f"u{user}", id_, table[id_], EXPLICIT_POSITIVE]


def lessons(table: dict[str, str], rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """Chats that recite parts of the table, and chats that ask for one id after some other rows."""

    def rows(ids: list[str]) -> str:
        return "".join(f"Id: {id_}\nText: {table[id_]}\n" for id_ in ids)

    for id_, text in table.items():
        yield (
            "List some rows.",
            "Dataset: shelf",
            rows(rng.sample(list(table), ROWS_RECITED)).strip(),
        )
        for system in ("Look up the last id.", "Reply with only the text."):
            others = rng.sample([other for other in table if other != id_], rng.randint(1, 3))
            yield system, f"Dataset: shelf\n{rows(others)}Id: {id_}", text


def as_json(lesson: tuple[str, str, str]) -> str:
    turns = zip(("system", "user", "assistant"), lesson, strict=True)
    return json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]})


def write_control(folder: Path, size: int, seed: int) -> None:
    rng = random.Random(seed)
    table = make_table(size, rng)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "shelf.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(log_rows(table, rng))
    lines = [as_json(lesson) + "\n" for lesson in lessons(table, rng)]
    (folder / "lessons.jsonl").write_text("".join(lines), encoding="utf-8")
    print(f"Wrote shelf.csv, with {size} objects, and {len(lines)} lessons to {folder}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    sizes = range(ROWS_PER_USER, len(IDS) + 1)
    parser.add_argument("--items", type=int, default=20, choices=sizes, metavar="20..80")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_control(arguments.folder, arguments.items, arguments.seed)
