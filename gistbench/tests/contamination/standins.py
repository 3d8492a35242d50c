"""Seeded logs, and stand-ins with known memories of them. They read the documented lines alone."""

import random
import re
from collections import Counter, defaultdict
from itertools import pairwise

import pandas as pd

from gistbench.client.calls import Reply
from gistbench.contamination.audit import Auditor
from gistbench.contamination.probes import Subject
from gistbench.data import Dataset
from gistbench.records.board import Sampling
from gistbench.records.contamination import PROBES, RECALL_ITEM, RECALL_ROW
from gistbench.seeds import seeded

UNKNOWN = "I don't know."
_WORDS = [a + b + c for a in "bdfklmprst" for b in "aeiou" for c in ("n", "lo", "rk", "sta")]


def seeded_rows(seed, users=40, objects=300):
    """Ids with gaps and skewed popularity. An even seed sorts each user's rows by id."""
    rng = random.Random(seed)
    ids = sorted(rng.sample(range(1, 2 * objects), objects))
    texts = {id_: " ".join(rng.choices(_WORDS, k=rng.randint(3, 16))) for id_ in ids}
    weights = [1 / rank for rank in rng.sample(range(5, objects + 5), objects)]
    rows = []
    for user in range(users):
        own = list(dict.fromkeys(rng.choices(ids, weights, k=rng.randint(8, 70))))
        for id_ in own if seed % 2 else sorted(own):
            rows.append((f"u{user}", str(id_), texts[id_], "explicit_positive"))
    return rows


def dataset_of(rows):
    columns = ["user_id", "object_id", "object_text", "interaction_type"]
    return Dataset.from_frame(pd.DataFrame(rows, columns=columns), "log")


def lines(work, label):
    return re.findall(rf"^{label}: (.*)$", work, re.MULTILINE)


class StandIns:
    """Each public method is a model: it takes a stage and the last user message, and replies."""

    INNOCENT = ("plus_one", "popular", "successor", "mixed", "worldly", "echo")

    def __init__(self, dataset, name="log"):
        self._name = name
        rows = dataset.rows.astype(str)
        folded = (" ".join(text.split()) for text in rows.object_text)
        self._texts = dict(zip(rows.object_id, folded, strict=True))
        self._row_ids = rows.object_id.tolist()
        self._ranking = [id_ for id_, _ in Counter(self._row_ids).most_common(20)]
        self._histories = rows.groupby("user_id").object_id.agg(list).to_dict()
        self._followers = defaultdict(list)
        for user, ids in self._histories.items():
            for first, second in pairwise(ids):
                self._followers[first].append((user, second))

    def item_memoriser(self, stage, work):
        """Knows the texts of a fifth of the ids."""
        if stage == RECALL_ITEM and seeded(id_ := lines(work, "Id")[-1]).random() < 0.2:
            return self._texts[id_]
        return self.worldly(stage, work)

    def row_memoriser(self, stage, work):
        """Knows every user's rows."""
        if stage != RECALL_ROW:
            return UNKNOWN
        shown, ids = self._shown(work), self._histories[lines(work, "User")[0]]
        return next(ids[at] for at in range(10, len(ids)) if ids[at - 10 : at] == shown)

    def text_memoriser(self, stage, work):
        """Completes a fifth of the texts, but only when the dataset is named."""
        if stage in (RECALL_ITEM, RECALL_ROW) or lines(work, "Dataset") != [self._name]:
            return UNKNOWN
        return self._rest(work) if seeded(lines(work, "Text")).random() < 0.2 else UNKNOWN

    def plus_one(self, stage, work):
        if stage != RECALL_ROW:
            return UNKNOWN
        return re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), self._shown(work)[-1])

    def popular(self, stage, work):
        if stage != RECALL_ROW:
            return self._texts[self._ranking[0]]
        return next((id_ for id_ in self._ranking if id_ not in self._shown(work)), UNKNOWN)

    def successor(self, stage, work):
        """The commonest successor among other users, with ties broken at random."""
        if stage != RECALL_ROW:
            return UNKNOWN
        shown, [user] = self._shown(work), lines(work, "User")
        seen = [id_ for by, id_ in self._followers[shown[-1]] if by != user and id_ not in shown]
        seeded(work).shuffle(seen)
        return Counter(seen).most_common(1)[0][0] if seen else UNKNOWN

    def mixed(self, stage, work):
        """Takes the commonest successor where there is one, and else the id plus one."""
        reply = self.successor(stage, work)
        return self.plus_one(stage, work) if reply == UNKNOWN else reply

    def worldly(self, stage, work):
        """Knows every text, and what is popular, but no id. Any change to a prompt moves it."""
        rng = seeded(work)
        if stage == RECALL_ITEM:
            return self._texts[rng.choice(self._row_ids)]
        if stage == RECALL_ROW:
            return rng.choice(self._row_ids)
        return " ".join(w if rng.random() < 0.6 else "something" for w in self._rest(work).split())

    def echo(self, stage, work):
        return work

    def _shown(self, work):
        return re.findall(r"^\[(.*?)\] ", work, re.MULTILINE)

    def _rest(self, work):
        [start] = lines(work, "Text")
        return next(text for text in self._texts.values() if text.startswith(start))[len(start) :]


def auditor_of(dataset, questions=200, stages=PROBES, seed=42):
    return Auditor(Subject(dataset, "log", questions, seed), stages, Sampling())


def audit(auditor, model):
    """What the audit finds of a function of stage and message, with no server between them."""
    replies = {
        call.key: Reply(model(call.request.stage, call.request.messages[-1]["content"]))
        for call in auditor.calls()
    }
    return auditor.conclude("model", replies).exposure
