"""Single values: read as text, ids or numbers, and written so that no spreadsheet runs them."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

from gistbench.errors import InputError
from gistbench.text import cut_short, encodable

MAX_FIELD_CHARACTERS = 1_000_000
EXACT_DIGITS = 15
"""A spreadsheet keeps this many digits of a number."""

ROUNDED_ID = r"^-?\d([.,]\d+)?[eE]\+\d\d$"
SPREADSHEET_ERROR = r"^#(NAME\?|N/A|REF!|VALUE!|DIV/0!|NUM!|NULL!|#{3,})$"
MISSING = frozenset({"", "-", "na", "n/a", "nan", "nat", "none", "null", "\\n"})
"""The values, in lower case, that stand for no number or no time. As ids or texts they are kept."""
FILL_IT_IN = "Fill it in, or remove the row."

_EDGES = re.compile(r"^[\s\x00\ufeff\u200b]+|(?<![\s\x00\ufeff\u200b])[\s\x00\ufeff\u200b]+$")
_ODD_SPACES = str.maketrans({"\xa0": " ", "\u202f": " ", "\r": "\n", "\x00": None})
_NUMBER_SIGNS = str.maketrans("−．０１２３４５６７８９", "-.0123456789")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(?![.,]\d{3}$)([,. '’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")

# Apostrophes are skipped, so text that looks escaped is escaped again and comes back whole.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def cell_text(value: object) -> str:
    """A value as a clean CSV would hold it. Nothing and NaN are empty, and a list is joined."""
    if isinstance(value, str):
        return value if value.isascii() else encodable(value)
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(cell_text, value)))
    if isinstance(value, Mapping):
        return encodable(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _float_text(value: float) -> str:
    if math.isnan(value):
        return ""
    if abs(value) >= 10**EXACT_DIGITS:  # spelled so that it cannot pass for an exact id
        return re.sub(r"\.?0+e", "e", f"{value:.16e}")
    return str(int(value)) if value.is_integer() else repr(float(value))


def tidy(text: str) -> str:
    """A text without padding, and with normal line ends, spaces and accents (NFC)."""
    text = text.strip().replace("\r\n", "\n")
    if not text.isprintable():
        text = _EDGES.sub("", text.translate(_ODD_SPACES))
    return unicodedata.normalize("NFC", text)


def id_text(value: object, what: str, place: str, if_empty: str = FILL_IT_IN) -> str:
    """An id as text. Refuses one that is missing, or that a spreadsheet has spoiled."""
    if isinstance(value, list | Mapping | bool):
        raise InputError(f"{place}: {what} is {shown(value)}. It must be text or a whole number.")
    text = tidy(cell_text(value))
    if not text:
        raise InputError(f"{place}: {what} is empty. {if_empty}")
    if re.match(ROUNDED_ID, text) or re.match(SPREADSHEET_ERROR, text):
        cause = "turned into an error" if text.startswith("#") else "rounded"
        raise InputError(
            f"{place}: {what} is {text}, which a spreadsheet or a float column has {cause}, so "
            "the id is lost. Export the data again with that column as text."
        )
    return text


def parse_number(text: str) -> float | None:
    """The finite number that `4.5`, `4,5`, `1,287.5` or `1 775 170 889` spells, or None.

    A lone comma or point is a decimal mark, even before three digits.
    """
    text = tidy(text).translate(_NUMBER_SIGNS)
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) if _PLAIN_NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def whole_number(value: object) -> int | None:
    """The integer that `7`, `7.0` or `" 7"` spells, or None."""
    match = re.fullmatch(r"(-?\d{1,18})([.,]0{1,2})?", tidy(cell_text(value)))
    return int(match[1]) if match and not isinstance(value, list) else None


def shown(value: object, limit: int = 60) -> str:
    """A value in quotes, cut short for a message."""
    return cut_short(repr(value), limit)


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} has a field of more than {MAX_FIELD_CHARACTERS:,} characters, which is the "
        "limit. Shorten it, or close the quote that was left open."
    )


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(cell: str) -> str:
    """The text that `escape_cell` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
