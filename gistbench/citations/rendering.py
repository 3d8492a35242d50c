"""Citation quality, for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import RenderableType

from gistbench.citations.labels import HumanAgreement, Level
from gistbench.citations.ratings import (
    PAPER,
    QualityEstimate,
    RatedResponse,
    SystemComparison,
    SystemRating,
)
from gistbench.citations.weights import KINDS, Fit
from gistbench.records.citation_rating import ADDITIONS, DELETIONS, CitationRating, Rater
from gistbench.report.numbers import UNKNOWN, figure, interval, p_value, percent, signed_interval
from gistbench.report.tables import Table, tables_terminal
from gistbench.text import plural

_EDITS = DELETIONS + ADDITIONS


@dataclass(frozen=True)
class CitationReport:
    """The citation quality of each system, best first.

    With `profiles`, a response is a user's profile.
    """

    rater: Rater
    summaries: Sequence[SystemRating]
    comparisons: Sequence[SystemComparison]
    agreement: HumanAgreement | None = None
    profiles: bool = False

    def to_json(self) -> dict[str, Any]:
        """One file's figures stand at the top. Several, or a store's, are under `systems`."""
        head = {"signature": self.rater.signature, "approximate": self.rater.approximate}
        systems = [_system_json(summary) for summary in self.summaries]
        if self.profiles or len(systems) > 1:
            comparisons = [comparison._asdict() for comparison in self.comparisons]
            return head | {"systems": systems, "comparisons": comparisons}
        agreement = self.agreement and _agreement_json(self.agreement)
        return head | systems[0] | {"agreement": agreement}

    def terminal(self) -> RenderableType:
        tables = [self._ratings(), self._edits()]
        if self.comparisons:
            tables.append(self._comparisons())
        if self.agreement:
            tables.append(_agreement_table(self.agreement))
        notes = Table("", notes=list(self._notes()), signature=self.rater.signature)
        return tables_terminal([*tables, notes])

    def _ratings(self) -> Table:
        whole, part = ("Profile", "Interest") if self.profiles else ("Response", "Statement")
        headings = ["System", whole, "95% CI", part, "95% CI", "Length", "Density", "n"]
        rows = [
            [
                summary.name,
                *_figure_cells(summary.by_response),
                *_figure_cells(summary.by_statement),
                f"{summary.length:.1f}",
                percent(summary.density),
                f"{len(summary.judged):,}",
            ]
            for summary in self.summaries
        ]
        title = "Citation quality (CiteEval-Auto)"
        return Table(title, headings, rows)

    def _edits(self) -> Table:
        rows = [[s.name, *(f"{s.edits[kind]:,}" for kind in _EDITS)] for s in self.summaries]
        title = "Citations to delete (the first three) and to add"
        return Table(title, ["System", *map(str.title, _EDITS)], rows)

    def _comparisons(self) -> Table:
        headings = ["A", "B", "A - B", "95% CI", "p (Holm)", "W/T/L"]
        rows = [
            [
                c.a,
                c.b,
                figure(c.difference, signed=True),
                signed_interval(c.ci),
                p_value(c.p_holm),
                f"{c.wins}/{c.ties}/{c.losses}",
            ]
            for c in self.comparisons
        ]
        return Table("Paired comparisons", headings, rows, keys=2, text=(0, 1))

    def _notes(self) -> Iterator[str]:
        if self.agreement:
            found = self.agreement.attribution
            yield (
                f"Attribution F1 over {plural(found.pairs, 'statement')}: {figure(found.f1)} "
                f"({figure(found.retrieval_f1)} for those from the passages, "
                f"{figure(found.other_f1)} for the others)."
            )
        part, source = ("interest", "item") if self.profiles else ("statement", "passage")
        for summary in self.summaries:
            if count := summary.invalid_citations:
                yield (
                    f"{summary.name}: {plural(count, 'citation')} of no existing {source}, "
                    "rated as misleading."
                )
            if count := summary.unjudged:
                yield f"{summary.name}: {plural(count, part)} unjudged, and left out."
            if count := summary.inapplicable_responses:
                yield f"{summary.name}: {plural(count, 'response')} with nothing to cite, rated 1."
        if self.rater.approximate:
            yield (
                f"Approximate: {self.rater.judge} rates by similarity, and cannot see a "
                "contradiction. These ratings are not comparable with an LLM judge's."
            )


def statement_rows(system: str, response: RatedResponse) -> Iterator[dict[str, Any]]:
    """The rows of `-o`."""
    for number, rated in enumerate(response.statements, 1):
        status = "unjudged" if rated.unjudged else "rated" if rated.rating else "not_applicable"
        yield {
            "system": system,
            "id": response.id,
            "statement": number,
            "text": rated.text,
            "citations": rated.citations,
            "invalid_citations": rated.invalid,
            "attribution": rated.source,
            "edits": [
                {"action": "add" if kind in ADDITIONS else "delete", "citation": at, "reason": kind}
                for kind, at, *_ in rated.edits
            ],
            "status": status,
            **_parts("", rated.rating),
            "response_rating": response.rating and response.rating.rating,
        }


def fit_json(fit: Fit) -> dict[str, Any]:
    return fit._asdict() | {"support": {kind: fit.support[kind] for kind in KINDS}}


def fit_terminal(fit: Fit) -> RenderableType:
    rows = [
        [kind, f"{PAPER[kind]:.3f}", f"{fit.weights[kind]:.3f}", f"{fit.support[kind]:,}"]
        for kind in KINDS
    ]
    title = f"EditDist's weights, from {plural(fit.examples, 'edited and rated example')}"
    errors = (
        f"Root mean square error: {fit.paper_error:.3f} with the paper's weights, "
        f"{figure(fit.held_out_error)} refitted (on held-out responses)."
    )
    headings = ["Edit", "Paper", "Refitted", "Examples"]
    return Table(title, headings, rows, [errors])


def _system_json(summary: SystemRating) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for level, found in (("statement", summary.by_statement), ("response", summary.by_response)):
        figures |= _parts(f"{level}_", found) | {f"{level}_ci": found and found.ci}
    return {
        "system": summary.name,
        **figures,
        "length": summary.length,
        "density": summary.density,
        "responses": summary.responses,
        "statements": summary.statements,
        "unjudged": summary.unjudged,
        "unjudged_responses": summary.responses - len(summary.judged),
        "inapplicable_responses": summary.inapplicable_responses,
        "invalid_citations": summary.invalid_citations,
        "edits": {kind: summary.edits[kind] for kind in _EDITS},
    }


def _parts(prefix: str, rated: CitationRating | QualityEstimate | None) -> dict[str, float | None]:
    names = ("rating", "iter_coe", "edit_dist")
    return {prefix + name: getattr(rated, name, None) for name in names}


def _agreement_json(agreement: HumanAgreement) -> dict[str, Any]:
    def level(found: Level) -> dict[str, Any]:
        parts = {"iter_coe": found.iter_coe._asdict(), "edit_dist": found.edit_dist._asdict()}
        return {"pairs": found.pairs, **found.auto._asdict(), **parts}

    return {
        "statement": level(agreement.statement),
        "response": level(agreement.response),
        "attribution": agreement.attribution._asdict() | {"f1": agreement.attribution.f1},
    }


def _agreement_table(agreement: HumanAgreement) -> Table:
    rows = [
        [name, metric, *map(figure, correlations), f"{level.pairs:,}"]
        for name, level in (("Statement", agreement.statement), ("Response", agreement.response))
        for metric, correlations in (
            ("CiteEval-Auto", level.auto),
            ("IterCoE", level.iter_coe),
            ("EditDist", level.edit_dist),
        )
    ]
    headings = ["Level", "Rating", "Pearson", "Spearman", "Kendall", "n"]
    return Table("Agreement with the labels", headings, rows, keys=2, text=(0, 1))


def _figure_cells(found: QualityEstimate | None) -> list[str]:
    return [figure(found.rating), interval(found.ci)] if found else [UNKNOWN, ""]
