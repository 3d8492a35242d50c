"""What the explorer reads: every user's scores, and the evidence of a chosen set of users."""

import base64
import gzip
import json
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from gistbench.analysis.explanation import CoveredItem, Explainer, Explanation
from gistbench.analysis.taste_explanation import TriedUser
from gistbench.analysis.verdicts import CitedItem, Distractor
from gistbench.lift import Contrast
from gistbench.records import taste
from gistbench.scoring import BoardScores
from gistbench.seeds import seeded
from gistbench.serialising import as_json
from gistbench.store.database import Database
from gistbench.store.queries import verdict_counts
from gistbench.text import plural

log = logging.getLogger(__name__)

DEFAULT_USERS = 100
DEFAULT_BYTES = 14_000_000


@dataclass(frozen=True)
class Evidence:
    """The evidence that a report holds, and a sentence that says whose it is.

    `packed` is by user: gzipped JSON in base64, which the page unpacks when it is wanted.
    """

    packed: dict[str, str]
    statement: str


def gather_evidence(
    explainer: Explainer,
    scores: BoardScores,
    users: Sequence[str],
    named: Sequence[str],
    count: int | None,
) -> Evidence:
    """The evidence of the `named` users, and of `count` other `users`.

    Given neither, it takes `DEFAULT_USERS` and as many more as a default taste test has here, or
    as many as fit in `DEFAULT_BYTES`.
    """
    packed = {user: _pack(explainer.explain(user)) for user in named}
    by_default, asked_for, size = count is None and not named, len(packed), 0
    if by_default:
        count = DEFAULT_USERS + min(len(scores.taste.group_of), taste.DEFAULT_USERS)
    picked = [user for user in _evidence_order(scores, users) if user not in packed][: count or 0]
    if len(picked) >= DEFAULT_USERS:
        log.info("Gathering the evidence of up to %s.", plural(len(picked), "user"))
    for user in picked:
        evidence = _pack(explainer.explain(user))
        size += len(evidence)
        if by_default and packed and size > DEFAULT_BYTES:
            break
        packed[user] = evidence
    statement = _statement(len(users), asked_for, len(packed) - asked_for, scores.taste.has_groups)
    return Evidence(packed, statement)


def _evidence_order(scores: BoardScores, users: Sequence[str]) -> list[str]:
    """Order users by how informative their evidence is likely to be.

    It picks in turn the widest gap between models, the lowest mean score, and two at random.
    Each brings their group, whose items their lift stands on.
    """
    rivals = [
        scores.user_values(label, scores.metric)
        for label, entry in scores.stored.entries.items()
        if not entry.is_control
    ]
    values = {user: [own[user] for own in rivals if user in own] for user in users}
    shuffled = seeded("evidence", scores.stored.board.seed).sample(list(users), len(users))
    scored = [user for user in shuffled if values[user]]
    widest = iter(sorted(scored, key=lambda user: min(values[user]) - max(values[user])))
    lowest = iter(sorted(scored, key=lambda user: fmean(values[user])))
    at_random = iter(shuffled)
    order: dict[str, None] = {}
    while len(order) < len(users):
        for source in (widest, lowest, at_random, at_random):
            if (user := next((user for user in source if user not in order), None)) is not None:
                group = scores.taste.group_of.get(user)
                order |= dict.fromkeys([user, *(group.members if group else ())])
    return list(order)


def user_rows(
    db: Database,
    scores: BoardScores,
    labels: Sequence[str],
    users: Sequence[str],
    taste_only: Collection[str],
    *,
    anonymous: bool,
) -> list[dict[str, Any]]:
    """Each user's tests, oracle size, and scores from each of `labels` that has finished them.

    To keep the page small, scores are bare lists: the page's `metrics` gives their keys.
    `unverified` counts each entry's unverified interests, under `any` and under each reason.
    Anonymous users are numbered in the order of their scores, which says nothing of their ids.
    """
    verdicts = {label: verdict_counts(db, scores.stored.id, label) for label in labels}

    def unverified(label: str, user: str) -> dict[str, int]:
        if user not in scores.profiles[label] or (own := verdicts[label].get(user)) is None:
            return {}
        counts = {"any": own.interests - own.verified, **own.reasons}
        return {reason: count for reason, count in counts.items() if count}

    def metric_values(label: str, user: str) -> list[float | None] | None:
        if (own := scores.of_user(label, user)) is None:
            return None
        values = [own.value(metric) for metric in scores.metrics]
        return [None if value is None else round(value, 3) for value in values]

    rows: list[dict[str, Any]] = [
        {
            "tests": {"evidence": user not in taste_only, "taste": user in scores.taste.group_of},
            "oracle": scores.oracle_size(user) if user in scores.oracle else None,
            "figures": [metric_values(label, user) for label in labels],
            "unverified": [unverified(label, user) for label in labels],
        }
        for user in users
    ]
    if anonymous:
        rows.sort(key=lambda row: json.dumps(row, sort_keys=True), reverse=True)
        users = [f"#{number}" for number in range(1, len(rows) + 1)]
    return [{"id": user, **row} for user, row in zip(users, rows, strict=True)]


def _pack(explanations: Mapping[str, Explanation]) -> str:
    """Compress the JSON of `explain --json`, with each object's text stored once under `texts`.

    `hidden` has this user's hidden items alone, so a report holds them once, and only with their
    user's evidence. In a profile, each item is the initials of its `about` and its `outcome`.
    """
    texts: dict[str, str] = {}

    def fields(part: Any) -> dict[str, Any]:
        own = dict(vars(part))
        if isinstance(part, CitedItem | Distractor | CoveredItem):
            texts[part.object_id] = own.pop("text")
        elif isinstance(part, TriedUser):
            own["items"] = "".join(item.about[0] + item.outcome[0] for item in part.items)
        elif isinstance(part, Contrast):
            own = as_json(part)
        return own

    tried = next((one.taste.own.items for one in explanations.values() if one.taste), [])
    hidden = json.dumps([[item.object_id, item.text, item.signal] for item in tried])
    models = json.dumps(list(explanations.values()), default=fields, separators=(",", ":"))
    document = f'{{"models":{models},"texts":{json.dumps(list(texts.items()))},"hidden":{hidden}}}'
    return base64.b64encode(gzip.compress(document.encode(), 6, mtime=0)).decode()


def _statement(users: int, named: int, picked: int, in_groups: bool) -> str:
    if named + picked == users:
        return "This report holds the evidence for every user."
    if not named + picked:
        return "This report holds every user's scores, and nobody's evidence."
    how = [f"{named:,} asked for by id"] if named else []
    if picked:
        how.append(
            f"{picked:,} picked in turn: one where the models differ most, one where they score "
            f"lowest, and two at random{', each with their group' if in_groups else ''}"
        )
    return (
        f"This report holds scores for all {plural(users, 'user')}, and the evidence for "
        f"{', and for '.join(how)}."
    )
