"""One judge, asked about things whose answers are known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gistbench.analysis.totals import share
from gistbench.audits.agreement import Agreement
from gistbench.audits.asking import Asker, batches
from gistbench.audits.label_files import MappingLabel, MappingLabels, PairLabel
from gistbench.client.engine import Engine
from gistbench.client.tasks import run_jobs
from gistbench.records.taxonomy import Taxonomy
from gistbench.seeds import digest
from gistbench.steps.taxonomy import NAMES_PER_CALL
from gistbench.text import name_key

TEXTS_PER_CALL = 50


@dataclass(frozen=True)
class PairAudit:
    """The judge's answer to each pair that it judged. `relevant` is the positive class."""

    answers: dict[PairLabel, bool]
    unjudged: int

    def agreement(self, kind: str | None = None) -> Agreement:
        chosen = (pair for pair in self.answers if kind in (None, pair.kind))
        return Agreement.of([(pair.relevant, self.answers[pair]) for pair in chosen])

    @property
    def kinds(self) -> dict[str, Agreement]:
        kinds = sorted({pair.kind for pair in self.answers} - {""})
        return {kind: self.agreement(kind) for kind in kinds}

    @property
    def disagreements(self) -> list[PairLabel]:
        return [pair for pair, answer in self.answers.items() if answer != pair.relevant]

    @property
    def figures(self) -> dict[str, float | None]:
        counts = Counter((pair.relevant, answer) for pair, answer in self.answers.items())
        found, missed, extra = counts[True, True], counts[True, False], counts[False, True]
        return {
            "precision": share(found, found + extra),
            "recall": share(found, found + missed),
            "f1": share(2 * found, 2 * found + missed + extra),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "task": "relevance",
            **asdict(self.agreement()),
            **self.figures,
            "unjudged": self.unjudged,
            "kinds": {kind: {"n": a.n, "agreement": a.agreement} for kind, a in self.kinds.items()},
            "disagreements": [pair._asdict() for pair in self.disagreements],
        }


@dataclass(frozen=True)
class MappingAudit:
    """The judge's category for each name that it mapped."""

    taxonomy: Taxonomy
    answers: dict[MappingLabel, int]
    unjudged: int

    def agreement(self) -> Agreement:
        """With the best category alone."""
        return Agreement.of([(label.category, answer) for label, answer in self.answers.items()])

    @property
    def disagreements(self) -> list[MappingLabel]:
        return [label for label, answer in self.answers.items() if answer not in label.acceptable]

    @property
    def acceptable(self) -> float | None:
        return share(len(self.answers) - len(self.disagreements), len(self.answers))

    def to_json(self) -> dict[str, Any]:
        return {
            "task": "categories",
            "taxonomy": self.taxonomy.signature,
            **asdict(self.agreement()),
            "acceptable": self.acceptable,
            "unjudged": self.unjudged,
            "disagreements": [
                {"interest": label.interest, "label": label.category, "answer": self.answers[label]}
                for label in self.disagreements
            ],
        }


async def audit_labels(
    labels: list[PairLabel] | MappingLabels, engine: Engine, asker: Asker
) -> PairAudit | MappingAudit:
    """Ask as a run would. An unjudged label is counted apart, as neither right nor wrong."""
    if isinstance(labels, MappingLabels):
        return await _audit_mappings(labels, engine, asker)
    return await _audit_pairs(labels, engine, asker)


async def _audit_pairs(pairs: list[PairLabel], engine: Engine, asker: Asker) -> PairAudit:
    texts = defaultdict(list)
    # A file often lists the relevant texts first, and its order must not give them away.
    for pair in sorted(pairs, key=lambda pair: digest(pair.interest, pair.text)):
        texts[pair.interest].append(pair.text)
    given: dict[tuple[str, str], bool] = {}

    async def ask(job: tuple[str, Sequence[str]]) -> None:
        interest, batch = job
        if (kept := await asker.relevant(interest, batch)) is not None:
            given.update({(interest, text): text in kept for text in batch})
        asker.progress.done += len(batch)

    asker.progress.total = len(pairs)
    jobs = ((name, batch) for name in texts for batch in batches(texts[name], TEXTS_PER_CALL))
    await run_jobs(engine, jobs, ask)
    answers = {pair: given[pair[:2]] for pair in pairs if pair[:2] in given}
    return PairAudit(answers, len(pairs) - len(answers))


async def _audit_mappings(mappings: MappingLabels, engine: Engine, asker: Asker) -> MappingAudit:
    labels = mappings.labels
    given: dict[str, int] = {}

    async def ask(names: Sequence[str]) -> None:
        categories = zip(names, await asker.categorize(names, mappings.taxonomy), strict=True)
        given.update({name: category for name, category in categories if category is not None})
        asker.progress.done += len(names)

    asker.progress.total = len(labels)
    names = sorted((label.interest for label in labels), key=name_key)
    await run_jobs(engine, batches(names, NAMES_PER_CALL), ask)
    answers = {label: given[label.interest] for label in labels if label.interest in given}
    return MappingAudit(mappings.taxonomy, answers, len(labels) - len(answers))
