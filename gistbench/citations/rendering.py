"""Citation quality as tables, and as the rows of `-o`."""

from collections.abc import Iterator
from typing import Any

from gistbench.citations.labels import HumanAgreement
from gistbench.citations.ratings import EDITS, PAPER, QualityEstimate, RatedResponse
from gistbench.citations.report import CitationReport
from gistbench.citations.weights import KINDS, Fit
from gistbench.records.citation_rating import ADDITIONS
from gistbench.report.numbers import UNKNOWN, figure, interval, p_value, percent, signed_interval
from gistbench.report.tables import Table
from gistbench.text import plural


def citation_tables(report: CitationReport) -> list[Table]:
    tables = [_ratings_table(report), _edits_table(report)]
    if report.comparisons:
        tables.append(_comparisons_table(report))
    if report.agreement:
        tables.append(_agreement_table(report.agreement))
    return [*tables, Table("", notes=list(_notes(report)), signature=report.rater.signature)]


def _ratings_table(report: CitationReport) -> Table:
    whole, part = ("Profile", "Interest") if report.profiles else ("Response", "Statement")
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
        for summary in report.systems
    ]
    return Table("Citation quality (CiteEval-Auto)", headings, rows)


def _edits_table(report: CitationReport) -> Table:
    rows = [[s.name, *(f"{s.edits[kind]:,}" for kind in EDITS)] for s in report.systems]
    title = "Citations to delete (the first three) and to add"
    return Table(title, ["System", *map(str.title, EDITS)], rows)


def _comparisons_table(report: CitationReport) -> Table:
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
        for c in report.comparisons
    ]
    return Table("Paired comparisons", headings, rows, keys=2, text=(0, 1))


def _notes(report: CitationReport) -> Iterator[str]:
    if report.agreement:
        found = report.agreement.attribution
        yield (
            f"Attribution F1 over {plural(found.pairs, 'statement')}: {figure(found.f1)} "
            f"({figure(found.retrieval_f1)} for those from the passages, "
            f"{figure(found.other_f1)} for the others)."
        )
    part, source = ("interest", "item") if report.profiles else ("statement", "passage")
    for summary in report.systems:
        if count := summary.invalid_citations:
            yield (
                f"{summary.name}: {plural(count, 'citation')} of no existing {source}, "
                "rated as misleading."
            )
        if count := summary.unjudged:
            yield f"{summary.name}: {plural(count, part)} unjudged, and left out."
        if count := summary.inapplicable_responses:
            yield f"{summary.name}: {plural(count, 'response')} with nothing to cite, rated 1."
    if report.rater.approximate:
        yield (
            f"Approximate: {report.rater.judge} rates by similarity, and cannot see a "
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
            "rating": rated.rating and rated.rating.rating,
            "iter_coe": rated.rating and rated.rating.iter_coe,
            "edit_dist": rated.rating and rated.rating.edit_dist,
            "response_rating": response.rating and response.rating.rating,
        }


def fit_table(fit: Fit) -> Table:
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
