"""Read ExpertQA (Malaviya et al.), whose records hold both the answers and the experts' labels."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gistbench.citations.records import Passage, Response, Statement
from gistbench.citations.splitting import as_statement
from gistbench.errors import InputError
from gistbench.files import StrPath, cell_text, shown, tidy
from gistbench.files.json_files import json_values
from gistbench.files.sources import Source
from gistbench.files.tables import find_tables, format_of
from gistbench.seeds import digest
from gistbench.text import plural

log = logging.getLogger(__name__)

_SUPPORT = {
    "complete": 1.0,
    "partial": 0.5,
    "incomplete": 0.0,
    "missing": 0.0,
    "n/a": None,
    "": None,
}
_WORTHINESS = {"yes": True, "no": False}
_EVIDENCE = re.compile(r"\[(\d{1,6})\][^\n]*(.*)", re.DOTALL)


class Claim(NamedTuple):
    """How well the expert found a claim supported, and whether it called for a citation."""

    rating: float | None
    cite_worthy: bool | None


def is_expertqa(path: StrPath) -> bool:
    first = find_tables(path)[0]
    _, record = next(_records(first), ("", None)) if format_of(first) == "json" else ("", None)
    fields = record if isinstance(record, dict) else {}
    return isinstance(fields.get("answers"), dict) and "question" in fields


def read_expertqa(path: StrPath, *, quietly: bool = False) -> list[tuple[Response, list[Claim]]]:
    """Each answer with its labels, less those whose evidence is only URLs."""
    answers: dict[str, tuple[Response, list[Claim]]] = {}
    for place, record in (found for source in find_tables(path) for found in _records(source)):
        try:
            for system, answer in record["answers"].items():
                response = _expertqa_response(record, system, answer["claims"])
                answers[response.id] = response, [_claim(claim) for claim in answer["claims"]]
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(
                f"{place} is not an ExpertQA record: {cause}. Each needs a question, and answers "
                "whose claims have claim_string, evidence and support."
            ) from None
    readable = [
        (response, claims)
        for response, claims in answers.values()
        if all(passage.text for passage in response.passages.values())
    ]
    if not readable:
        raise InputError(f"{path} has no answer with its passages' text, so none can be judged.")
    if (skipped := len(answers) - len(readable)) and not quietly:
        log.info("%s: left out %s whose evidence is only URLs.", path, plural(skipped, "answer"))
    return readable


def _records(source: Source) -> Iterator[tuple[str, Any]]:
    for place, value in json_values(source):
        if isinstance(value, list):
            yield from ((f"{source.name}, record {n}", row) for n, row in enumerate(value, 1))
        else:
            yield place, value


def _expertqa_response(record: dict[str, Any], system: str, claims: list[Any]) -> Response:
    """A claim cites what its expert was shown. The file keeps no passage that went uncited."""
    passages: dict[int, Passage] = {}
    statements = []
    for claim in claims:
        cited = dict(map(_evidence, claim["evidence"]))
        passages |= cited
        sentence = as_statement(_text(claim, "claim_string"), [], 0).text
        statements.append(Statement(sentence, tuple(cited)))
    question = _text(record, "question")
    # Records have no id, and a line number would change in any part of the file.
    id_ = f"{system}-{digest(question, statements, cell_text(record.get('annotator_id')))[:10]}"
    return Response(id_, question, passages, statements)


def _text(fields: dict[str, Any], key: str) -> str:
    if not isinstance(fields[key], str):
        raise ValueError(f"{key} is {shown(fields[key])}, not text")
    return tidy(cell_text(fields[key]))


def _evidence(text: str) -> tuple[int, Passage]:
    if not (found := _EVIDENCE.fullmatch(tidy(cell_text(text)))):
        raise ValueError(f"the evidence {shown(text)} does not start with a number, such as [1]")
    return int(found[1]), Passage(found[2].strip())


def _claim(claim: dict[str, Any]) -> Claim:
    support, worthiness = (tidy(cell_text(claim.get(k))).lower() for k in ("support", "worthiness"))
    if support not in _SUPPORT:
        raise ValueError(f"support is {shown(claim['support'])}")
    worthy = _WORTHINESS.get(worthiness)
    # As in CiteEval, a claim that needs no citation is not faulted for having none.
    return Claim(None if support == "missing" and not worthy else _SUPPORT[support], worthy)
