"""Read a RAG system's output, and split its answers into statements with their citations.

The formats are CiteEval's two, and ExpertQA (Malaviya et al.), whose records also hold labels.
"""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import sentencex

from gistbench.citations.records import Passage, Response, Statement
from gistbench.client.reasoning import final_answer
from gistbench.errors import InputError
from gistbench.files import Record, StrPath, cell_text, id_text, shown, tidy, whole_number
from gistbench.files.columns import Request, empty_file
from gistbench.files.json_files import json_elements
from gistbench.files.tables import find_tables, format_of, stream_tables
from gistbench.seeds import digest
from gistbench.text import one_line, plural

log = logging.getLogger(__name__)

_SPLIT = "prediction_sentences_and_citations"
_REQUEST = Request(
    ["query", "passages"],
    ["id", "sample_idx", "pred", "prediction", _SPLIT],
    advice='Each record must be like {"id", "query", "passages": [{"text"}], "pred"}.',
)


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

# A longer number is a year, as in "Roe v Wade [1973]", unless there are that many passages.
_CITATION_DIGITS = 3

_LINK = r"\(https?://[^\s)]*\)"
_SPAN = re.compile(rf"{_LINK}|(\d+)(?: ?[-–] ?(\d+))?")
_ENUMERATOR = re.compile(r"[\W_]*(?:\d{1,3}|[a-zA-Z]|[ivxIVX]{2,4})[.)][*_]*")
_CLOSERS = re.compile(r"[*_]*")


def read_responses(path: StrPath) -> list[Response]:
    """Every response of a file. The first malformed record is refused, by its id."""
    if is_expertqa(path):
        return [response for response, _ in read_expertqa(path)]
    responses: dict[str, Response] = {}
    for record in stream_tables(path, _REQUEST):
        response = _response(record)
        if responses.setdefault(response.id, response) is not response:
            raise InputError(
                f"{record.place}: the id {shown(response.id)} is given twice. Give each response "
                "an id of its own, and each system a file of its own."
            )
    if not responses:
        raise empty_file(str(path))
    return list(responses.values())


def _response(record: Record) -> Response:
    values = {name: value for name, value in record.values.items() if value is not None}
    id_ = id_text(values.get("sample_idx", values.get("id")), "id", record.place)
    place = f"{record.place} (id {shown(id_)})"
    query = _text(values.get("query"), "query", place)
    listed = _list(values.get("passages"), "passages", place)
    passages = {n: _passage(passage, f"passage {n}", place) for n, passage in enumerate(listed, 1)}
    if _SPLIT in values:
        statements = [
            _statement(sentence, len(passages), f"{place}, sentence {n}")
            for n, sentence in enumerate(_list(values[_SPLIT], _SPLIT, place), 1)
        ]
    else:
        answer = _text(values.get("pred", values.get("prediction")), "pred", place)
        statements = split_answer(answer, len(passages))
    return Response(id_, query, passages, statements)


def _passage(value: Any, what: str, place: str) -> Passage:
    fields = value if isinstance(value, dict) else {"text": value}
    text = _text(fields.get("text"), f"the text of {what}", place)
    return Passage(text, tidy(cell_text(fields.get("title"))))


def _statement(value: Any, passages: int, place: str) -> Statement:
    if not isinstance(value, dict):
        raise _malformed(place, "it", value, 'an object with "sentence" and "citations"')
    listed = _list(value.get("citations"), "citations", place)
    citations = [n for cited in listed if (n := whole_number(cited)) is not None]
    if len(citations) < len(listed):
        raise _malformed(place, "citations", listed, "a list of passages' numbers, such as [1, 3]")
    return as_statement(_text(value.get("sentence"), "sentence", place), citations, passages)


def _text(value: Any, what: str, place: str) -> str:
    if not isinstance(value, str):
        raise _malformed(place, what, value, "text")
    return tidy(cell_text(value))


def _list(value: Any, what: str, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise _malformed(place, what, value, "a JSON array")
    return value


def _malformed(place: str, what: str, value: Any, wanted: str) -> InputError:
    found = "missing" if value is None else shown(value)
    return InputError(f"{place}: {what} is {found}. It must be {wanted}.")


class Claim(NamedTuple):
    """How well the expert found a claim supported, and whether it called for a citation."""

    rating: float | None
    cite_worthy: bool | None


def is_expertqa(path: StrPath) -> bool:
    first = find_tables(path)[0]
    if format_of(first) != "json":
        return False
    _, record = next(json_elements(first), ("", None))
    fields = record if isinstance(record, dict) else {}
    return isinstance(fields.get("answers"), dict) and "question" in fields


def read_expertqa(path: StrPath, *, quietly: bool = False) -> list[tuple[Response, list[Claim]]]:
    """Each answer with its labels, less those whose evidence is only URLs."""
    answers: dict[str, tuple[Response, list[Claim]]] = {}
    for place, record in (found for source in find_tables(path) for found in json_elements(source)):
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


def _expertqa_response(record: dict[str, Any], system: str, claims: list[Any]) -> Response:
    """A claim cites what its expert was shown. The file keeps no passage that went uncited."""
    passages: dict[int, Passage] = {}
    statements = []
    for claim in claims:
        cited = dict(map(_evidence, claim["evidence"]))
        passages |= cited
        sentence = as_statement(_expertqa_text(claim, "claim_string"), [], 0).text
        statements.append(Statement(sentence, tuple(cited)))
    question = _expertqa_text(record, "question")
    # Records have no id, and a line number would change in any part of the file.
    id_ = f"{system}-{digest(question, statements, cell_text(record.get('annotator_id')))[:10]}"
    return Response(id_, question, passages, statements)


def _expertqa_text(fields: dict[str, Any], key: str) -> str:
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


def split_answer(answer: str, passages: int) -> list[Statement]:
    """The sentences of what follows the reasoning. No word is dropped, whatever it says.

    A marker belongs to the last sentence that began before it, so one that opens a sentence goes
    to the sentence before.
    """
    text, markers = _remove_markers(final_answer(answer), passages)
    sentences = list(_sentences(text))
    starts = [start for start, _ in sentences]
    cited: list[list[int]] = [[] for _ in sentences]
    for position, numbers in markers if sentences else []:
        cited[max(bisect_left(starts, position) - 1, 0)] += numbers
    return [
        Statement(one_line(sentence), tuple(dict.fromkeys(numbers)))
        for (_, sentence), numbers in zip(sentences, cited, strict=True)
    ]


def as_statement(sentence: str, citations: list[int], passages: int) -> Statement:
    """A sentence that was split elsewhere. Markers left in it join its citations."""
    text, markers = _remove_markers(sentence, passages)
    lifted = [number for _, numbers in markers for number in numbers]
    return Statement(one_line(text), tuple(dict.fromkeys(citations + lifted)))


def _remove_markers(answer: str, passages: int) -> tuple[str, list[tuple[int, list[int]]]]:
    """The text without its markers, and the numbers that stood at each position in it."""
    parts, markers, length, end = [], [], 0, 0
    for found in _code_or_markers(max(len(str(passages)), _CITATION_DIGITS)).finditer(answer):
        if found["markers"]:
            before, end = answer[end : found.start()], found.end()
            markers.append((length + len(before), list(_numbers(found["markers"]))))
            following = answer[end : end + 1]
            if following.isascii() and following.isalnum():
                before += " "
            parts.append(before)
            length += len(parts[-1])
    return "".join(parts) + answer[end:], markers


@cache
def _code_or_markers(digits: int) -> re.Pattern[str]:
    """Finds a run of markers, and code, so that `row[0]` is passed over."""
    span = rf"\d{{1,{digits}}}(?: ?[-–] ?\d{{1,{digits}}})?"
    marker = rf"[\[【]{{1,2}}[ ^]?{span}(?: ?[,;，] ?{span})*[ ^]?[\]】]{{1,2}}(?:{_LINK})?"
    run = rf"{marker}(?:[,;]? ?{marker})*"
    return re.compile(rf"```.*?```|`[^`\n]+`|(?P<markers>[ \t]?(?:\({run}\)|{run}))", re.DOTALL)


def _numbers(markers: str) -> Iterator[int]:
    for first, last in _SPAN.findall(markers):
        if first:
            low, high = sorted((int(first), int(last or first)))
            yield from range(low, high + 1)


def _sentences(text: str) -> Iterator[tuple[int, str]]:
    """Each sentence with the position of its first character. A rule such as `---` is none."""
    offset = 0
    for line in text.splitlines(keepends=True):
        for start, end in pairwise([*_starts(line.rstrip()), len(line)]):
            if any(map(str.isalnum, sentence := line[start:end].lstrip())):
                yield offset + end - len(sentence), sentence
        offset += len(line)


def _starts(line: str) -> list[int]:
    """The library's boundaries, less those inside `ASP.NET` or after a list's `1.`."""
    starts = [0]
    for boundary in accumulate(map(len, sentencex.segment("en", line))):
        closers = None if line[boundary - 1].isspace() else _CLOSERS.match(line, boundary)
        at = closers.end() if closers else boundary
        around = line[at - 1 : at + 1]
        inside_word = around.isascii() and not any(map(str.isspace, around))
        if not inside_word and not _ENUMERATOR.fullmatch(line[starts[-1] : at].strip()):
            starts.append(at)
    return starts
