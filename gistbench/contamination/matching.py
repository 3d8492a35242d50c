"""Compare a reply with a text, in any script."""

import re
import unicodedata
from collections.abc import Sequence

NAME_WORDS = 8

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so each character counts as a word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U0002ffff"
)
# Accents and vowel signs, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
WORD = re.compile(rf"[^\W_{_UNSPACED}]+(?:[{_MARKS}]+[^\W_{_UNSPACED}]*)*|[{_UNSPACED}]")

_ARTICLES = frozenset("the a an le la les l el los las il der die das".split())  # noqa: SIM905
_IN_BRACKETS = re.compile(r"\([^()]*\)")
_CLAUSE_BREAK = re.compile(r'[|"“”«»《》「」*()\[\]:：,，;.#\n]|\s[-–—]\s|(?<=\bis)\s')
_REPLY_CHARACTERS = 600

Name = tuple[str, ...]


def words(text: str) -> list[str]:
    """The words of a text, without case or punctuation."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def name_of(field: str) -> Name:
    """What must be recalled of a title: its first words, with no article, year or added hashtag."""
    title = field if field.startswith("#") else field.partition(" #")[0]
    return _folded(words(_IN_BRACKETS.sub(" ", title)) or words(field))


def names_in(reply: str) -> set[Name]:
    """Each name that is a whole clause of the reply, or a run of them.

    So a label, quotes, a year or genres may surround a name, but `Alien 3` is not `Alien`.
    """
    names, reply = set(), reply[:_REPLY_CHARACTERS]
    for text in {reply, _IN_BRACKETS.sub(" ", reply)}:
        clauses = [found for clause in _CLAUSE_BREAK.split(text) if (found := words(clause))]
        for first in range(len(clauses)):
            run: list[str] = []
            for clause in clauses[first : first + NAME_WORDS + 2]:
                run += clause
                names.add(_folded(run))
    return names


def _folded(found: list[str]) -> Name:
    """`The Matrix` and `Matrix, The` are one name."""
    if len(found) > 1 and found[0] in _ARTICLES:
        found = found[1:]
    if len(found) > 1 and found[-1] in _ARTICLES:
        found = found[:-1]
    return tuple(found[:NAME_WORDS])


def rouge_l(truth: Sequence[str], reply: Sequence[str]) -> float:
    """The F1 of the longest common subsequence: from 0 to 1, and 0 for an empty reply."""
    lengths = [0] * (len(reply) + 1)
    for word in truth:
        above, lengths = lengths, [0]
        for at, other in enumerate(reply):
            lengths.append(above[at] + 1 if word == other else max(above[at + 1], lengths[at]))
    return 2 * lengths[-1] / (len(truth) + len(reply)) if reply else 0.0
