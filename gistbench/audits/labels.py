"""One judge, asked about things whose answers are known."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gistbench.analysis.totals import share
from gistbench.audits.agreement import Agreement
from gistbench.audits.asking import Asker, asking, batches
from gistbench.audits.label_files import MappingLabels, PairLabel, read_labels
from gistbench.client.engine import EngineSettings
from gistbench.client.tasks import run_jobs
from gistbench.official import named_taxonomy
from gistbench.records.taxonomy import Taxonomy
from gistbench.run.engines import call_cache
from gistbench.run.jobs import Progress, ShowProgress
from gistbench.run.settings import JudgeSettings
from gistbench.seeds import digest
from gistbench.serialising import json_shape
from gistbench.steps.taxonomy import NAMES_PER_CALL
from gistbench.text import name_key

log = logging.getLogger(__name__)

TEXTS_PER_CALL = 50


class KindAgreement(NamedTuple):
    n: int
    agreement: float | None


@json_shape(inline=["overall"])
@dataclass(frozen=True)
class PairAudit:
    """The judge against the pairs that it judged. `relevant` is the positive class."""

    overall: Agreement
    precision: float | None
    recall: float | None
    f1: float | None
    unjudged: int
    kinds: dict[str, KindAgreement]
    disagreements: list[PairLabel]
    task: str = "relevance"


class WrongCategory(NamedTuple):
    interest: str
    label: int
    answer: int


@json_shape(
    add=["taxonomy.signature"],
    omit=["taxonomy"],
    inline=["overall"],
    rename={"taxonomy.signature": "taxonomy"},
)
@dataclass(frozen=True)
class MappingAudit:
    """The judge against the names that it mapped. `overall` is with the best category alone."""

    taxonomy: Taxonomy
    overall: Agreement
    acceptable: float | None
    unjudged: int
    disagreements: list[WrongCategory]
    task: str = "categories"


@json_shape(omit=["why_incomplete"], inline=["result"])
class LabelAudit(NamedTuple):
    """A judge's label, the file of labels that it was checked against, and how it did."""

    judge: str
    labels: str
    result: PairAudit | MappingAudit
    why_incomplete: str | None


async def audit_by_labels(
    path: str,
    taxonomy: str | None,
    judge: JudgeSettings,
    settings: EngineSettings,
    show_progress: ShowProgress,
) -> LabelAudit:
    judge.require_one()
    labels = read_labels(path, named_taxonomy(taxonomy) if taxonomy else None)
    if judge.makes_calls:
        log.info("This makes calls: asking %s about the labels in %s.", judge.label, path)
    cache = call_cache("audit")
    async with asking(judge, settings, cache, Progress("label"), show_progress) as asker:
        result = await ask_labels(labels, asker)
    return LabelAudit(judge.label, path, result, asker.why_incomplete())


async def ask_labels(
    labels: list[PairLabel] | MappingLabels, asker: Asker
) -> PairAudit | MappingAudit:
    """Ask as a run would. An unjudged label is counted apart, as neither right nor wrong."""
    if isinstance(labels, MappingLabels):
        return await _ask_mappings(labels, asker)
    return await _ask_pairs(labels, asker)


async def _ask_pairs(pairs: list[PairLabel], asker: Asker) -> PairAudit:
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
    await run_jobs(asker.engine, jobs, ask)
    answers = {pair: given[pair[:2]] for pair in pairs if pair[:2] in given}
    return _mark_pairs(answers, len(pairs) - len(answers))


def _mark_pairs(answers: Mapping[PairLabel, bool], unjudged: int) -> PairAudit:
    outcomes = [(pair.relevant, answer) for pair, answer in answers.items()]
    counts = Counter(outcomes)
    found, missed, extra = counts[True, True], counts[True, False], counts[False, True]
    kinds = {}
    for kind in sorted({pair.kind for pair in answers} - {""}):
        agrees = [answer == pair.relevant for pair, answer in answers.items() if pair.kind == kind]
        kinds[kind] = KindAgreement(len(agrees), share(sum(agrees), len(agrees)))
    return PairAudit(
        Agreement.of(outcomes),
        precision=share(found, found + extra),
        recall=share(found, found + missed),
        f1=share(2 * found, 2 * found + missed + extra),
        unjudged=unjudged,
        kinds=kinds,
        disagreements=[pair for pair, answer in answers.items() if answer != pair.relevant],
    )


async def _ask_mappings(mappings: MappingLabels, asker: Asker) -> MappingAudit:
    labels = mappings.labels
    given: dict[str, int] = {}

    async def ask(names: Sequence[str]) -> None:
        categories = zip(names, await asker.categorize(names, mappings.taxonomy), strict=True)
        given.update({name: category for name, category in categories if category is not None})
        asker.progress.done += len(names)

    asker.progress.total = len(labels)
    names = sorted((label.interest for label in labels), key=name_key)
    await run_jobs(asker.engine, batches(names, NAMES_PER_CALL), ask)
    answers = {label: given[label.interest] for label in labels if label.interest in given}
    wrong = [
        WrongCategory(label.interest, label.category, answer)
        for label, answer in answers.items()
        if answer not in label.acceptable
    ]
    return MappingAudit(
        mappings.taxonomy,
        Agreement.of([(label.category, answer) for label, answer in answers.items()]),
        acceptable=share(len(answers) - len(wrong), len(answers)),
        unjudged=len(labels) - len(answers),
        disagreements=wrong,
    )
