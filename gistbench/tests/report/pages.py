"""Make awkward stores, and read a report without a browser."""

import base64
import gzip
import html
import json
import re

from gistbench.records.citation_rating import CitationEdit, CitationRating, ProfileRating, Rater
from gistbench.store.citation_ratings import save_citation_ratings
from gistbench.store.database import Database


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
