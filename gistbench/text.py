"""Small rules about text that every layer shares."""

import difflib
import re
from collections.abc import Iterable, Sequence

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters but tab and line feed, and the marks that reverse the direction of a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str) -> str:
    """Fold every run of white space, line breaks included, to one space."""
    if text.isprintable() and "  " not in text:  # the usual case, and much the quicker
        return text.strip()
    return " ".join(text.split())


def name_key(name: str) -> str:
    """What two names share when they differ only in case and spacing."""
    return one_line(name).casefold()


def encodable(text: str) -> str:
    """Replace half a surrogate pair, which JSON can spell and UTF-8 cannot, with U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def cut_short(text: str, characters: int) -> str:
    """At most this many characters of a text, followed by `...` if there are more."""
    return text if len(text) <= characters else f"{text[:characters]}..."


def plural(count: int, noun: str, nouns: str = "") -> str:
    """`1 user`, `1,200 users`. `nouns` is the plural where it is not `noun` plus s."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listing(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, for a message: `a, b and 5 more`."""
    names = [str(value) for value in values]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def in_words(names: Sequence[str]) -> str:
    """Join names as in a sentence: `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def as_flag(name: str) -> str:
    """`--max-cost` for `max_cost`."""
    return f"--{name.replace('_', '-')}"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """` Did you mean 'x'?` for the choice nearest to a mistyped name, or nothing."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
