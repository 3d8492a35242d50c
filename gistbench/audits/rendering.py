"""The audits as tables, each with its finding in words."""

from gistbench.audits.agreement import Agreement, RankAgreement
from gistbench.audits.evidence import (
    MOST_INTERESTS_PER_ITEM,
    Contested,
    EntryEvidence,
    EvidenceAudit,
)
from gistbench.audits.judges import JudgeComparison
from gistbench.audits.labels import LabelAudit, MappingAudit, PairAudit
from gistbench.audits.oracle import STILL_GROWING, OracleAudit
from gistbench.judges.exam import PASS_MARKS, ExamResult
from gistbench.records.board import EMBEDDED_PREFIX
from gistbench.report.numbers import figure, percent
from gistbench.report.provenance import board_title, metric_name, provenance_notes
from gistbench.report.tables import Table
from gistbench.text import cut_short, listing, plural

_EXAMPLES = 10
_TEXT_CHARACTERS = 80


def oracle_tables(audit: OracleAudit) -> list[Table]:
    scores = audit.leaderboard.scores
    rows = [["(none)", f"{audit.oracle_size:.1f}", "", *map(figure, audit.scores.values())]]
    rows += [
        [
            one.model,
            f"{one.oracle_size:.1f}",
            figure(one.kendall),
            *map(figure, one.scores.values()),
        ]
        for one in audit.left_out
    ]
    left_out = Table(
        f"{board_title(scores)}: the mean {metric_name(scores.metric)} of "
        f"{plural(audit.users, 'user')}, with each model left out of the oracle",
        ["Left out", "Oracle size", "Kendall", *audit.scores],
        rows,
        _ranking_notes(audit),
    )
    sizes = [0.0, *(step.oracle_size for step in audit.growth)]
    growth = Table(
        "The categories that k models verify for a user, on average",
        ["Models", "Categories", "Added"],
        [[str(k), f"{size:.1f}", f"{size - sizes[k - 1]:+.1f}"] for k, size in audit.growth],
        [_growth_note(audit), *provenance_notes(scores)],
        scores.stored.board.signature,
    )
    return [left_out, growth]


def _ranking_notes(audit: OracleAudit) -> list[str]:
    notes = [
        f"Without {omission.model} in the oracle, {swap.by} passes {swap.overtaken}, "
        + ("whose lead is significant." if swap.distinct else "from which it cannot be told apart.")
        for omission in audit.left_out
        for swap in omission.swaps
    ]
    if audit.ranking_holds is None:
        notes.append("Fewer than two entries have every scored user, so there is no ranking.")
    elif audit.ranking_holds:
        notes.append("The ranking holds, whichever model is left out.")
    elif audit.others_hold:
        notes.insert(0, "The ranking changes, but only for the model that is left out.")
    else:
        notes.insert(0, "The ranking changes, even among the models that stay in.")
    if partial := [row.model for row in audit.leaderboard.rows if row.partial]:
        notes.append(f"Partial, and so not ranked: {listing(partial)}.")
    if (given := audit.leaderboard.scores.given) and given.frozen:
        notes.append("The oracle file is frozen, so no model changes the scores of its users.")
    return notes


def _growth_note(audit: OracleAudit) -> str:
    if audit.last_gain is None:
        return "No user has verified categories and two models, so growth cannot be measured."
    gain = f"the last model adds {percent(audit.last_gain)} of what the models verify"
    if audit.still_growing:
        return f"The oracle is still growing: {gain}. Expect recall to fall as models join."
    return f"The oracle has levelled off: {gain}, which is under {STILL_GROWING:.0%}."


def judge_tables(comparison: JudgeComparison) -> list[Table]:
    a, b = comparison.boards
    names = [f"{one.judge} (board {one.board})" for one in (a, b)]
    others = {
        "cite too little for a judge to be asked": comparison.not_asked,
        "went unjudged": comparison.unjudged,
        "are on one board only": comparison.unshared,
    }
    apart = ", ".join(f"{count:,} that {why}" for why, count in others.items() if count)
    answer_notes = [
        f"Verified: {comparison.verified[0]:,} by {names[0]}, and "
        f"{comparison.verified[1]:,} by {names[1]}."
    ]
    if apart:
        answer_notes.append(f"Interests not counted: {apart}.")
    answers = Table(
        f"{comparison.dataset}: {names[0]} and {names[1]}, on the same predictions",
        ["Question", "n", "Agreement", "Kappa"],
        [
            _agreement_cells("Is the interest verified?", comparison.verdicts),
            _agreement_cells("Is the cited item relevant?", comparison.items),
            _agreement_cells("Which category?", comparison.categories),
        ],
        answer_notes,
    )
    ranks = Table(
        "Rank correlation",
        ["Figure", "n", "Spearman", "Kendall"],
        [
            _rank_cells("An interest's specificity", comparison.specificity),
            _rank_cells("A profile's score", comparison.profiles),
            _rank_cells("A model's mean score", comparison.ranking),
        ],
    )
    model_notes = []
    if not comparison.models:
        model_notes.append("No whole profile is the same on both boards.")
    model_notes += comparison.caveats
    model_notes += [f"Board {one.board}: {one.signature}" for one in (a, b)]
    models = Table(
        "Mean scores, against an oracle of the shared profiles alone",
        ["Model", "Users", f"Board {a.board}", f"Board {b.board}"],
        [
            [" = ".join(dict.fromkeys(labels)), f"{users:,}", *map(figure, scores)]
            for labels, users, scores in comparison.models
        ],
        model_notes,
    )
    return [answers, ranks, models]


def _agreement_cells(name: str, agreement: Agreement) -> list[str]:
    return [name, f"{agreement.n:,}", percent(agreement.agreement), figure(agreement.kappa)]


def _rank_cells(name: str, ranks: RankAgreement) -> list[str]:
    return [name, f"{ranks.n:,}", figure(ranks.spearman), figure(ranks.kendall)]


def label_tables(audit: LabelAudit) -> list[Table]:
    title, result = f"{audit.judge} against {audit.labels}", audit.result
    notes = [f"Unjudged, and not counted: {result.unjudged:,}."] if result.unjudged else []
    if isinstance(result, MappingAudit):
        return _mapping_tables(result, title, notes)
    return _pair_tables(result, title, notes)


def _mapping_tables(audit: MappingAudit, title: str, notes: list[str]) -> list[Table]:
    cells = [*_agreement_cells("categories", audit.overall), percent(audit.acceptable)]
    notes = [*notes, "Agreement is with the best category. Acceptable allows the others listed."]
    names = audit.taxonomy.id_to_name
    wrong = [[one.interest, names[one.label], names[one.answer]] for one in audit.disagreements]
    return [
        Table(title, ["Labels", "n", "Agreement", "Kappa", "Acceptable"], [cells], notes),
        *_examples("Disagreements", ["Interest", "Label", "Judge"], wrong, text={0, 1, 2}),
    ]


def _pair_tables(audit: PairAudit, title: str, notes: list[str]) -> list[Table]:
    headings = ["Labels", "n", "Agreement", "Kappa", "Precision", "Recall", "F1"]
    figures = map(figure, (audit.precision, audit.recall, audit.f1))
    rows = [[*_agreement_cells("all pairs", audit.overall), *figures]]
    for kind, own in audit.kinds.items():
        rows.append([kind, f"{own.n:,}", percent(own.agreement), "", "", "", ""])
    wrong = [
        [
            pair.interest,
            "relevant" if pair.relevant else "irrelevant",
            cut_short(pair.text, _TEXT_CHARACTERS),
        ]
        for pair in audit.disagreements
    ]
    return [
        Table(title, headings, rows, notes),
        *_examples("Disagreements", ["Interest", "Label", "Item"], wrong, text={0, 1, 2}),
    ]


def _examples(
    title: str, headings: list[str], rows: list[list[str]], text: set[int], keys: int = 1
) -> list[Table]:
    more = [f"--json lists all {len(rows):,}."] if len(rows) > _EXAMPLES else []
    return [Table(title, headings, rows[:_EXAMPLES], more, keys=keys, text=text)] if rows else []


def evidence_tables(audit: EvidenceAudit) -> list[Table]:
    notes = [
        "Over limit: verified interests with more relevant negatives in the whole history than "
        "the rule allows. Contested: those of them that are also skipped more than the user skips "
        "in general. Share: of the verified interests that were judged.",
        f"Overcited: the share of cited items that back more than {MOST_INTERESTS_PER_ITEM} "
        "interests.",
    ]
    if audit.judge.startswith(EMBEDDED_PREFIX):
        notes.append(f"Approximate: {audit.judge} is an embedded judge.")
    summary = Table(
        f"{audit.dataset} (board {audit.board}): the histories of "
        f"{plural(audit.users, 'user')}, searched by {audit.judge}",
        ["Model", "Users", "Verified", "Over limit", "Contested", "Share", "Unjudged", "Overcited"],
        [_entry_cells(entry) for entry in audit.models],
        notes,
        audit.signature,
    )
    headings = ["User", "Interest", "Positives", "Negatives", "Skipped", "Usually", "Verified for"]
    rows = [_contested_cells(one) for one in audit.contested]
    return [summary, *_examples("Contested interests", headings, rows, text={0, 1, 6}, keys=2)]


def _entry_cells(entry: EntryEvidence) -> list[str]:
    counts = (entry.users, entry.verified, entry.over_limit, entry.contested)
    return [
        entry.model,
        *(f"{count:,}" for count in counts),
        percent(entry.contested_share),
        f"{entry.unjudged:,}",
        percent(entry.overcited_rate),
    ]


def _contested_cells(one: Contested) -> list[str]:
    shares = map(percent, (one.negative_share, one.user_negative_share))
    counts = (f"{count:,}" for count in (one.positives, one.negatives))
    return [one.user_id, one.interest, *counts, *shares, listing(one.models, 3)]


def exam_table(result: ExamResult, judge: str) -> Table:
    headings = ["Question", "Accuracy", "Pass mark", "Unjudged", "Result"]
    rows = [
        [
            grade.stage,
            figure(grade.accuracy),
            figure(PASS_MARKS[grade.stage]),
            str(grade.unjudged),
            "ok" if grade.passed else "FAILED",
        ]
        for grade in result.grades
    ]
    notes = ["Passed. The questions are plain, so this shows no more than basic ability."]
    return Table(
        f"The exam of {judge}", headings, rows, notes if result.passed else [], text=(0, 4)
    )
