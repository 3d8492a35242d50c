"""What `score --failures` prints: why interests were not verified, and what was missed."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gistbench.analysis.failures import ModelFailures
from gistbench.records.evidence import REASONS
from gistbench.report.numbers import count_range, figure, percent
from gistbench.report.provenance import board_title, metric_name, with_provenance
from gistbench.report.tables import Table
from gistbench.scoring import BoardScores

MISSED_SHOWN = 3
DOMAINS_SHOWN = 3

_REASON_HEADINGS = ("Invented", "Too few", "Irrelevant", "Implicit-", "Explicit-", "Too long")


def failure_tables(scores: BoardScores, models: Sequence[ModelFailures]) -> list[Table]:
    """The tables of `--failures`. One that lacks its data is shown with a note that says why."""
    if not models:
        return []
    if scores.has_only_taste:
        note = "Unknown: this board has only the taste test. `gistbench explain` shows its misses."
        return [Table(f"{board_title(scores)}: why interests were not verified", notes=[note])]
    return [
        _reasons(scores, models),
        _missed(scores, models),
        _lengths(scores, models),
        _domains(models),
    ]


def failure_records(scores: BoardScores, models: Sequence[ModelFailures]) -> list[dict[str, Any]]:
    """A CSV row for each figure of every table, with nothing cut short."""
    records = [
        {"model": model.model, "table": table, "group": group, "measure": measure, "value": value}
        for model in models
        for table, group, measures in _groups(model)
        for measure, value in measures.items()
    ]
    return with_provenance(scores, records)


def _groups(model: ModelFailures) -> Iterator[tuple[str, str, dict[str, Any]]]:
    yield "interests", "all", {"count": model.interests, "verified": model.verified}
    for reason, share in (model.reason_shares or {}).items():
        yield "reasons", reason, {"count": (model.reasons or {})[reason], "share": share}
    for category in model.missed or ():
        yield "missed", category.name, _only(category, "users", "not_predicted", "not_verified")
    for part in model.by_history_length or ():
        yield "history_length", f"{part.shortest} to {part.longest}", _only(part, "users", "mean")
    for domain in model.by_domain or ():
        measures = _only(domain, "predicted", "in_oracle", "ig_precision", "ig_recall")
        yield "domain", domain.domain, measures


def _only(record: Any, *names: str) -> dict[str, Any]:
    return {name: value for name, value in asdict(record).items() if name in names}


def _reasons(scores: BoardScores, models: Sequence[ModelFailures]) -> Table:
    rows = [
        [
            model.model,
            f"{model.unverified:,}/{model.interests:,}",
            *(percent((model.reason_shares or {}).get(reason)) for reason in REASONS),
        ]
        for model in models
    ]
    note = f"Shares of the unverified interests, by reason: {'; '.join(REASONS.values())}."
    if models[0].reasons is None:
        note = "Imported results record no reasons."
    title = f"{board_title(scores)}: why interests were not verified"
    return Table(title, ["Model", "Unverified", *_REASON_HEADINGS], rows, [note])


def _missed(scores: BoardScores, models: Sequence[ModelFailures]) -> Table:
    title = "Oracle categories missed most"
    if not scores.oracle:
        return Table(title, notes=["Unknown: no user has an oracle yet."])
    if models[0].missed is None:
        return Table(title, notes=["Unknown: only the sizes of the oracle are known."])
    rows = [
        [
            model.model,
            category.name,
            *(f"{n:,}" for n in (category.users, category.not_predicted, category.not_verified)),
        ]
        for model in models
        for category in (model.missed or [])[:MISSED_SHOWN]
    ]
    note = (
        "Of the users whose oracle has the category: for how many the entry named no interest in "
        "it, and for how many it named one that was not verified."
    )
    headings = ["Model", "Category", "Users", "Not named", "Not verified"]
    return Table(title, headings, rows, [note if rows else "None."], keys=2, text={0, 1})


def _lengths(scores: BoardScores, models: Sequence[ModelFailures]) -> Table:
    title = f"Mean {metric_name(scores.metric)} by history length"
    if not (slices := models[0].by_history_length):
        if scores.stored.board.imported:
            return Table(title, notes=["Unknown: imported results record no history lengths."])
        return Table(title, notes=["Unknown: no user has both this figure and a stored history."])
    headings = [count_range(part.shortest, part.longest) for part in slices]
    rows = [
        [model.model, *(f"{figure(s.mean)} ({s.users:,})" for s in model.by_history_length or ())]
        for model in models
    ]
    note = "Each column is a quarter of the users, by engagements. Their number is in brackets."
    return Table(title, ["Model", *headings], rows, [note])


def _domains(models: Sequence[ModelFailures]) -> Table:
    title = "IG_P, IG_R by domain"
    if (domains := models[0].by_domain) is None:
        return Table(title, notes=["Unknown: this board's categories have no domains."])
    by_domain = zip(*(model.by_domain or () for model in models), strict=True)
    seen = [parts for parts in by_domain if any(p.predicted or p.in_oracle for p in parts)]
    shown = seen[:DOMAINS_SHOWN]
    rows = [
        [model.model, *(f"{figure(s[at].ig_precision)}, {figure(s[at].ig_recall)}" for s in shown)]
        for at, model in enumerate(models)
    ]
    note = (
        f"The oracle's largest {len(shown)} of {len(domains)} domains, with all users pooled. "
        "JSON and CSV have every domain, with counts."
    )
    return Table(title, ["Model", *(parts[0].domain for parts in shown)], rows, [note])
