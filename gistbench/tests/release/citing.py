"""`cite` on a file, whose protocol is still the release's."""

import json
from pathlib import Path

from gistbench.tests.release.session import printed, read_json

PASSAGES = [
    {"text": "Chess was played in India by the seventh century.", "title": "Chess"},
    {"text": "Jazz began in New Orleans."},
    {"text": "Tea is made from the leaves of a shrub."},
]
ANSWERS = [
    "Chess is old [1]. Jazz is newer [1][2]. That is all.",
    "Jazz is American [2]. Chess is fun [7][1]. Nobody minds.",
    "Tea comes from a shrub [3]. It is older than jazz [2][3].",
    "Chess came from India [1][3]. Jazz did not [2].",
]


def rate_a_file(server):
    """Its replies go to `cite.cache`, or come from there."""
    records = [
        {"id": f"q{n}", "query": f"Question {n}?", "passages": PASSAGES, "pred": answer}
        for n, answer in enumerate(ANSWERS, 1)
    ]
    Path("answers.json").write_text(json.dumps(records), encoding="utf-8")
    asking = ("--judge", "judge", "--base-url", server.url, "--call-cache", "cite.cache")
    ratings = printed("cite", "answers.json", *asking, "-o", "statements.json")
    return {
        "requests": server.take_requests(),
        "ratings": ratings,
        "statements": read_json("statements.json"),
    }
