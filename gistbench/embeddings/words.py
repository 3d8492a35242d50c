"""Reading titles, descriptions and hashtags as words."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache, lru_cache

from gistbench.embeddings.wordlists import GRAMMAR, MEDIA, PLATFORM, VAGUE
from gistbench.records.taxonomy import load_default_taxonomy
from gistbench.text import encodable

Vocabulary = frozenset[str]
"""Stems of the words that a hashtag may be split into."""

_MAX_CHARACTERS = 1000
_WORD = re.compile(r"[^\W_]+(?:['&][^\W_]+)*")
_TAG = re.compile(r"#(\w+)")
_LINK = re.compile(r"https?://\S+|www\.\S+|(?<!\w)@\w+")
_BREAK = re.compile(r"[^\w\s'&-]|\s[-&]+\s(?<!&\s)|\n")
_CAMEL_CASE_BREAK = re.compile(
    r"_|(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Z][a-z]|[a-z]{3})"
    r"|(?<=[A-Z]{2})(?=\d)|(?<=\ds)(?=[a-z]{3})"
)
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00c0-\u024f\u1e00-\u1eff]+")
_ALTERNATIVE = re.compile(r"\s(?:and|or|&)\s|[,/;]", re.IGNORECASE)
_SYNONYMS = {"movie": "film", "novel": "book", "song": "music", "humour": "humor", "kid": "child"}
_NOT_PLURAL = frozenset({"news", "series", "blues", "shorts", "texas", "christmas", "goes", "does"})
_SHORT_WORDS = frozenset({"of", "my", "is", "to", "in", "on", "at", "up", "tv", "ai"})
_LONGEST_TAG = 40


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    """A word's stem, which it shares with its plural, its possessive and its other spellings."""
    letters = unicodedata.normalize("NFKD", word.casefold().removesuffix("'s"))
    key = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if key in _NOT_PLURAL or key in GRAMMAR:
        return key
    if key.endswith(("sses", "shes", "ches", "xes", "oes")) and len(key) > 5:
        key = key[:-2]
    elif len(key) > 3 and key.endswith("s") and not key.endswith(("ss", "us", "is")):
        key = key[:-1]
    key = _SYNONYMS.get(key, key).replace("children", "child")
    return key[:-2] + "y" if key.endswith("ie") and len(key) > 4 else key


_STOP_WORDS = frozenset(map(stem, GRAMMAR | PLATFORM))
_MEDIA = frozenset(map(stem, MEDIA))
_WEAK = _MEDIA | frozenset(map(stem, VAGUE))


def is_silent(word: str) -> bool:
    """Whether a word is a stop word: grammar, a platform's jargon, a number or a year."""
    return stem(word) in _STOP_WORDS or word.isdigit()


def is_medium(word: str) -> bool:
    return stem(word) in _MEDIA


@lru_cache(maxsize=100_000)
def is_topical(word: str) -> bool:
    """Whether a word could name a topic by itself."""
    return not is_silent(word) and stem(word) not in _WEAK and len(word) > 1


def words(text: str) -> list[str]:
    """The words of a text, with hashtags split into theirs."""
    return [word for run in runs(text, common_vocabulary()) for word in run]


def runs(text: str, vocabulary: Vocabulary) -> list[list[str]]:
    """The stretches of words between punctuation marks. Each hashtag is one."""
    parts = _TAG.split(_normalize(text))
    found = []
    for position, part in enumerate(parts):
        if position % 2:
            found.append(list(_split_tag(part, vocabulary)))
        else:
            found += [_WORD.findall(stretch) for stretch in _BREAK.split(part)]
    return [run for run in found if run]


def hashtags(text: str) -> list[str]:
    return _TAG.findall(_normalize(text))


def listed(name: str) -> list[str]:
    """The parts of a name between its commas and conjunctions."""
    return [part.strip() for part in _ALTERNATIVE.split(name) if part.strip()]


def alternatives(name: str) -> list[str]:
    """The topics that a name lists: `Knitting and Crochet` has two."""
    return [part for part in listed(name) if any(map(is_topical, words(part)))] or [name]


def without(name: str, stems: Collection[str]) -> str:
    """The name less these words, unless that would leave it with no topic."""
    kept = " ".join(word for word in name.split() if stem(word) not in stems)
    return kept if any(map(is_topical, words(kept))) else name


def subject(name: str) -> str:
    """A name without its medium: `Horror` for `Horror Films`.

    In a log of films, the word `films` fits every item.
    """
    return without(name, _MEDIA | {"video"})


def vocabulary_of(texts: Iterable[str]) -> Vocabulary:
    """The stems of the words that these texts set apart, with spaces or with capitals."""
    found: list[str] = []
    for text in texts:
        found += _WORD.findall(_TAG.sub(" ", _normalize(text)))
        for pieces in map(_CAMEL_CASE_BREAK.split, hashtags(text)):
            found += pieces if len(pieces) > 1 and pieces[0][:1].isupper() else []
    return frozenset(map(stem, found))


@cache
def common_vocabulary() -> Vocabulary:
    """The words of the default taxonomy and of the word lists."""
    taxonomy = load_default_taxonomy()
    return (
        vocabulary_of([*taxonomy.id_to_name.values(), *taxonomy.hints.values()])
        | _STOP_WORDS
        | _WEAK
    )


@lru_cache(maxsize=20_000)
def plain_english(text: str) -> str:
    """The text for a model that knows only English: hashtags as words, and no other script."""
    return _if_lettered(_OTHER_SCRIPT.sub(" ", _with_tags_split(text)))


@lru_cache(maxsize=20_000)
def plain_lower_case(text: str) -> str:
    """The text for a multilingual model, which takes `Gatos` for a name and `gatos` for cats."""
    return _if_lettered(_with_tags_split(text).lower())


def _with_tags_split(text: str) -> str:
    return _TAG.sub(
        lambda tag: " " + " ".join(_split_tag(tag[1], common_vocabulary())), _normalize(text)
    )


def _if_lettered(text: str) -> str:
    return " ".join(text.split()) if any(map(str.isalpha, text)) else ""


def is_foreign(text: str) -> bool:
    """Whether most of a text's letters are outside the Latin alphabet."""
    if text.isascii():
        return False
    normal = _normalize(text)
    return 2 * sum(map(len, _OTHER_SCRIPT.findall(normal))) > sum(map(str.isalpha, normal))


def _normalize(text: str) -> str:
    normal = unicodedata.normalize("NFKC", encodable(text[:_MAX_CHARACTERS]))
    return _LINK.sub(" ", normal.replace("’", "'"))


@lru_cache(maxsize=50_000)
def _split_tag(tag: str, vocabulary: Vocabulary) -> tuple[str, ...]:
    """A hashtag's words.

    `CollegeFootball` is split at its capitals, and `dogtraining` if known words make up all of it.
    """
    pieces = tuple(filter(None, _CAMEL_CASE_BREAK.split(tag)))
    if stem(tag) in common_vocabulary():
        return (tag,)
    if len(pieces) > 1 and all(stem(piece) in vocabulary for piece in pieces):
        return pieces
    return _known_words(tag, vocabulary) or tuple(
        word for piece in pieces for word in _known_words(piece, vocabulary) or (piece,)
    )


def _known_words(joined: str, vocabulary: Vocabulary) -> tuple[str, ...]:
    """The fewest known words that spell `joined`, or none."""
    if len(joined) > _LONGEST_TAG or (joined.istitle() and joined.isalpha()):
        return ()
    best: dict[int, tuple[str, ...]] = {0: ()}
    for end in range(2, len(joined) + 1):
        ways = [
            (*head, word)
            for start, head in best.items()
            if (len(word := joined[start:end]) > 2 or word.lower() in _SHORT_WORDS)
            and stem(word) in vocabulary
        ]
        if ways:
            best[end] = min(ways, key=len)
    found = best.get(len(joined), ())
    # Short pieces spell longer words by chance: car-pet, in-put.
    return found if len(found) == 1 or len(joined) > 3 * len(found) else ()
