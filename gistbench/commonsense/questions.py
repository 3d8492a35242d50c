"""The commonsense sets, as LLM-Adapters ships them: `SET/test.json` and `SET/train.json`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gistbench.client.calls import Messages
from gistbench.errors import InputError, MissingFileError
from gistbench.files import read_json
from gistbench.seeds import digest

_TEST_FILE = "test.json"
_LABELS = re.compile(r"Answer format:\s*(\w+(?:/\w+)+)\s*\Z")


@dataclass(frozen=True)
class Question:
    """A multiple-choice question, whose `answer` is one of its `labels`."""

    text: str
    labels: tuple[str, ...]
    answer: str

    @property
    def messages(self) -> Messages:
        return [{"role": "user", "content": self.text}]

    def label_in(self, reply: str) -> str | None:
        """The first label in a reply, as a whole word in any case."""
        found = re.search(rf"\b(?:{'|'.join(self.labels)})\b", reply.lower())
        return found[0] if found else None


Sets = Mapping[str, Sequence[Question]]


def question_text(record: dict[str, object]) -> str:
    """The prompt for a record, which training and testing must share to the last space."""
    parts = (record["instruction"], record.get("input"))
    return "\n\n".join(str(part).strip() for part in parts if part)


def read_sets(folder: str) -> dict[str, list[Question]]:
    """The test questions by set, from a folder of sets or from one set's folder."""
    root = Path(folder)
    files = [root / _TEST_FILE] if (root / _TEST_FILE).is_file() else root.glob(f"*/{_TEST_FILE}")
    if not (files := sorted(files, key=lambda file: str(file).lower())):
        raise MissingFileError(
            f"{folder} has no {_TEST_FILE}, nor has any folder in it. Give the folder `dataset` of "
            "LLM-Adapters (github.com/AGI-Edgerunners/LLM-Adapters), or one set's folder in it."
        )
    records = {file: _records(file) for file in files}
    # LLM-Adapters keeps its arithmetic sets in the same folder.
    chosen = [file for file in files if any(map(_labels, records[file]))] or files
    return {
        file.resolve().parent.name: [
            _question(record, f"{file}, question {number}")
            for number, record in enumerate(records[file], 1)
        ]
        for file in chosen
    }


def sample(sets: Sets, size: int | None, seed: int) -> Sets:
    """Up to `size` questions of each set. A larger sample holds a smaller one."""
    return {
        name: sorted(questions, key=lambda one: digest("commonsense", seed, one.text))[:size]
        for name, questions in sets.items()
    }


def _records(file: Path) -> list[object]:
    if not isinstance(records := read_json(file), list) or not records:
        raise InputError(f"{file} must be a JSON array of questions, as LLM-Adapters ships it.")
    return records


def _labels(record: object) -> tuple[str, ...]:
    instruction = record.get("instruction") if isinstance(record, dict) else None
    found = _LABELS.search(instruction) if isinstance(instruction, str) else None
    return tuple(found[1].lower().split("/")) if found else ()


def _question(record: object, place: str) -> Question:
    if not isinstance(record, dict) or not (labels := _labels(record)):
        raise InputError(
            f'{place} has no "instruction" that ends in its labels. Add them, as in '
            '"Answer format: true/false".'
        )
    if (answer := str(record.get("answer")).strip().lower()) not in labels:
        raise InputError(
            f'{place} has the "answer" {record.get("answer")!r}. Give one of its labels: '
            f"{', '.join(labels)}."
        )
    return Question(question_text(record), labels, answer)
