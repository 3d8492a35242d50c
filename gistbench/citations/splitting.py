"""Split an answer into statements, and lift out its citation markers."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise

import sentencex

from gistbench.citations.records import Statement
from gistbench.client.reasoning import final_answer
from gistbench.text import one_line

# A longer number is a year, as in "Roe v Wade [1973]", unless there are that many passages.
_CITATION_DIGITS = 3

_LINK = r"\(https?://[^\s)]*\)"
_SPAN = re.compile(rf"{_LINK}|(\d+)(?: ?[-–] ?(\d+))?")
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
