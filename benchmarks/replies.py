"""Whether reading a reply takes linear time, for the texts that are hardest on a reader.

python -m benchmarks.replies
"""

import time

from gistbench.client.reasoning import final_answer, json_answer
from gistbench.prompts.replies import read_interests, read_items

SMALL, LARGE = 40_000, 400_000  # characters

TEXTS = {  # the start, a piece that is repeated, and the end
    "open brackets": ("", "[", ""),
    "references": ("", "[1] ", ""),
    "citations": ('[{"interest": "A", "item_ids": [', '"12345", ', '"1"],}]'),
    "empty arrays": ("", "[] ", ""),
    "broken objects": ("", '{"a" 1} ', ""),
    "words in brackets": ("", "[a] ", ""),
    "escaped quotes": ('["a" "', '\\"', ""),
    "quoted tags": ('["', "</think>", '"]'),
    "white space": ("[0]", " ", "x"),
    "digits": ("[0]\n", "1, ", "x"),
    "lone interests": ("", '{"interest": "A", "item_ids": []} ', ""),
}


def cpu_seconds(start: str, piece: str, end: str, size: int) -> float:
    text = start + piece * (size // len(piece)) + end
    began = time.process_time()
    json_answer(final_answer(text), truncated=True)
    read_interests(text)
    read_items(text, 50)
    return time.process_time() - began


def main() -> None:
    print(f"{'':20}{f'{LARGE:,} characters':>20}{f'against {SMALL:,}':>18}")
    for name, parts in TEXTS.items():
        small, large = cpu_seconds(*parts, SMALL), cpu_seconds(*parts, LARGE)
        print(f"{name:20}{large:18.2f} s{large / small:17.1f}x")


if __name__ == "__main__":
    main()
