"""Split an answer into statements, and lift out its citation markers."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise

import sentencex

from gistbench.client.reasoning import final_answer
from gistbench.records.cited_response import Statement
from gistbench.text import one_line

# A longer number is a year, as in "Donoghue v Stevenson [1932]", unless a passage has it.
_HIGHEST_CITATION = 999

_SPAN = re.compile(r"(\d{1,6})(?: ?[-–] ?(\d{1,6}))?")
_NUMBERS = rf"{_SPAN.pattern}(?: ?[,;，] ?{_SPAN.pattern})*"
_MARKER = re.compile(
    rf"[\[【]{{1,2}}[ ^]?(?P<numbers>{_NUMBERS})[ ^]?[\]】]{{1,2}}(?:\(https?://[^\s)]*\))?"
)
_UNNAMED = _MARKER.pattern.replace("?P<numbers>", "")
_RUN = rf"{_UNNAMED}(?:[,;]? ?{_UNNAMED})*"
_CODE_OR_MARKERS = re.compile(
    rf"```.*?```|`[^`\n]+`|(?P<run>[ \t]?(?:\({_RUN}\)|{_RUN}))", re.DOTALL
)
_ENUMERATOR = re.compile(r"[\W_]*(?:\d{1,3}|[a-zA-Z]|[ivxIVX]{2,4})[.)][*_]*")
_CLOSERS = re.compile(r"[*_]*")


def split_answer(answer: str, passages: int) -> list[Statement]:
    """The sentences of what follows the reasoning. No word is dropped, whatever it says.

    A marker belongs to the last sentence that began before it, so one that opens a sentence goes
    to the sentence before.
    """
    text, markers = _lift(final_answer(answer), passages)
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
    text, markers = _lift(sentence, passages)
    lifted = [number for _, numbers in markers for number in numbers]
    return Statement(one_line(text), tuple(dict.fromkeys(citations + lifted)))


def _lift(answer: str, passages: int) -> tuple[str, list[tuple[int, list[int]]]]:
    """The text without its markers, and the numbers that stood at each position in it."""
    parts, markers, length, end = [], [], 0, 0
    for found in _CODE_OR_MARKERS.finditer(answer):
        spans = [
            (int(span[1]), int(span[2] or span[1]))
            for marker in _MARKER.finditer(found["run"] or "")
            for span in _SPAN.finditer(marker["numbers"])
        ]
        if spans and all(low <= high <= max(passages, _HIGHEST_CITATION) for low, high in spans):
            before, end = answer[end : found.start()], found.end()
            numbers = [number for low, high in spans for number in range(low, high + 1)]
            markers.append((length + len(before), numbers))
            following = answer[end : end + 1]
            parts.append(before + " " * (following.isascii() and following.isalnum()))
            length += len(parts[-1])
    return "".join(parts) + answer[end:], markers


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
