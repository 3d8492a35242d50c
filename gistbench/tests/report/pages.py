"""Make awkward stores, and read a report without a browser."""

import base64
import gzip
import html
import json
import re
from pathlib import Path

from gistbench.records.citation_rating import CitationEdit, CitationRating, ProfileRating, Rater
from gistbench.store.citation_ratings import save_citation_ratings
from gistbench.store.database import Database
from gistbench.tests.standin import write_rows

LIKE, WATCH, SKIP = "explicit_positive", "implicit_positive", "implicit_negative"


def write_group(text="", users=5):
    """A log with four visible and four hidden rows each, and the options that run it.

    The stand-in finds that u0 likes chess and dislikes opera, and that the others do the reverse.
    u0 has seen the hidden chess of u1, and u2 the hidden opera of u0. `text` ends each item's.
    """
    hidden = {
        True: [("chess", LIKE), ("golf", LIKE), ("chess", WATCH), ("opera", SKIP)],
        False: [("chess", SKIP), ("opera", LIKE), ("golf", LIKE), ("jazz", SKIP)],
    }
    shared, rows = {"seen0-0": "hidden1-0", "seen2-0": "hidden0-3"}, []
    for u in range(users):
        liked, skipped = ("opera", "chess") if u else ("chess", "opera")
        for time, (topic, signal) in enumerate(
            [*[(liked, LIKE)] * 3, (skipped, SKIP), *hidden[not u]]
        ):
            id_ = f"seen{u}-{time}" if time < 4 else f"hidden{u}-{time - 4}"
            id_ = shared.get(id_, id_)
            rows.append((f"u{u}", id_, f"#{topic} of {id_}{text}", signal, time + 1))
    return ("-d", write_rows("group.csv", rows), "--holdout", 0.5, "--judge", "judge")


def listed_users(*users):
    Path("users.txt").write_text("\n".join(users))
    return ("--users", "users.txt")


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def evidence_of(page):
    """The unpacked evidence, by user id."""
    users = data_of(page)["users"]
    return {
        users[int(position)]["id"]: json.loads(gzip.decompress(base64.b64decode(packed)))
        for position, packed in re.findall(r'id="evidence-(\d+)">(.*?)</script>', page)
    }


def saved_plots(page):
    links = re.findall(r'download="(.*?)\.svg" href="data:image/svg\+xml;base64,(.*?)"', page)
    return {name: base64.b64decode(packed).decode() for name, packed in links}


def everything_in(page):
    """All that the file holds, in whichever encoding."""
    packed = [json.dumps(part, ensure_ascii=False) for part in (data_of(page), evidence_of(page))]
    return "\n".join([html.unescape(page), *packed, *saved_plots(page).values()])


def words(markup):
    """What a reader sees of some HTML."""
    markup = re.sub(r"<(script|style).*?</\1>|<wbr>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def verdict_of(page):
    return words(re.search('id="verdict">(.*?)</div>', page, re.DOTALL)[1])


def paragraph_of(page):
    return words(re.search('id="paragraph">(.*?)</blockquote>', page, re.DOTALL)[1])


def table_rows(page, after):
    """The words of each body row of the first table that follows `after`."""
    body = re.search(r"<tbody>(.*?)</tbody>", page[page.index(after) :], re.DOTALL)[1]
    return [words(row) for row in body.split("</tr>")[:-1]]


def rate_citations():
    """Store edits to the first interest of `middling` for u0, as `cite` would."""
    edits = [CitationEdit("misleading", "baking-0-1"), CitationEdit("refinement", "chess-0-0")]
    rating = ProfileRating(0.6, {0: CitationRating(0.5, 0.7, edits)})
    with Database("r.db") as db:
        save_citation_ratings(db, 1, "middling", "u0", Rater("builtin:lexical"), rating)
