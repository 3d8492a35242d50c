"""An explanation in the terminal, whole or brief. Text wraps, and is never cut."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from gistbench.analysis.arithmetic import Step
from gistbench.analysis.explanation import (
    ExplainedHoldout,
    Explanation,
    HeldOutGroup,
    UserMissedCategory,
)
from gistbench.analysis.taste_explanation import (
    HOW_ORDER_COUNTS,
    RIGHT,
    WRONG,
    ExplainedTaste,
    TriedItem,
    TriedUser,
)
from gistbench.analysis.verdicts import (
    LEFT_OUT,
    NOT_VERIFIED,
    VERIFIED,
    CitedItem,
    ExplainedInterest,
    signal_name,
)
from gistbench.lift import Pairs
from gistbench.metrics import METRICS
from gistbench.records.evidence import REASONS
from gistbench.report.numbers import UNKNOWN, count, figure, signed_figure
from gistbench.report.tables import Table
from gistbench.text import listing, one_line, plural, printable

_STYLES = {VERIFIED: "green", NOT_VERIFIED: "red", LEFT_OUT: "yellow"}
_IN_BRIEF = {VERIFIED: "yes", NOT_VERIFIED: "no", LEFT_OUT: "left out"}
_RELEVANCE = {True: "relevant", False: "irrelevant", None: "not judged"}
_RETRIEVED = {True: "found", False: "missed"}
_IN_ORACLE = {True: "yes", False: "no", None: UNKNOWN}
_COVERED = {True: "covered", False: "not covered", None: "not judged"}
_INDENT = 3
_MISSED_IN_BRIEF = 5


def explanation_terminal(
    explanation: Explanation,
    caveats: Sequence[str],
    signature: str,
    *,
    brief: bool = False,
    numbers: Sequence[int] = (),
) -> RenderableType:
    """The whole explanation, unless `brief`, or `numbers` (from 1) choose some interests."""
    parts = list(_heading(explanation))
    if brief:
        parts += _brief(explanation)
    elif not numbers:
        parts += _whole(explanation)
    if brief or not numbers:
        parts += _taste_test(explanation, brief=brief)
    for number in dict.fromkeys(numbers):
        parts.append(_interest(number, explanation.interests[number - 1]))
    return Group(*parts, Table("", notes=caveats, signature=signature))


def _heading(explanation: Explanation) -> Iterator[RenderableType]:
    yield _text(f"{explanation.model}, user {explanation.user_id}", "bold")
    if summary := _summary_line(explanation):
        yield _text(summary)
    yield from map(_text, explanation.notes)
    yield Text()


def _brief(explanation: Explanation) -> Iterator[RenderableType]:
    """A line for each interest, and then the figures without their working."""
    rows = [[str(n), *_brief_cells(one)] for n, one in enumerate(explanation.interests, 1)]
    notes = [
        f"Chunk {failed.chunk} added no interests: {failed.reason}."
        for failed in explanation.failed_chunks
    ]
    if explanation.missed:
        names = (category.name for category in explanation.missed)
        notes.append(f"Categories missed: {listing(names, _MISSED_IN_BRIEF)}.")
    if steps := explanation.steps or explanation.early_steps:
        notes.append(_figures(steps))
    if held_out := explanation.held_out:
        if held_out.steps:
            notes.append(_figures(held_out.steps))
        notes += held_out.notes
    if rows:
        notes.append("--interest N shows the items behind one verdict.")
    if notes:
        headings = ["#", "Interest", "Verified", "Cited", "Specificity"]
        yield _spaced(Table("", headings, rows, notes, keys=2, text={1, 2}))


def _brief_cells(interest: ExplainedInterest) -> list[str]:
    verdict = _IN_BRIEF[interest.status]
    if interest.status == NOT_VERIFIED and interest.reason:
        verdict += f": {REASONS[interest.reason]}"
    cited = len(interest.items) + len(interest.invented_ids)
    # An imported result has no items, which is not to say that it cited none.
    shown = count(cited) if cited or interest.checks else UNKNOWN
    return [interest.name, verdict, shown, figure(interest.retrieval.score)]


def _figures(steps: Sequence[Step]) -> str:
    names = {metric.heading: metric.full_name for metric in METRICS.values()}
    return ", ".join(f"{names[s.name]} {_value(s)}" for s in steps) + "."


def _value(step: Step) -> str:
    signed = any(metric.signed for metric in METRICS.values() if metric.heading == step.name)
    return figure(step.value, signed=signed)


def _interest(number: int, interest: ExplainedInterest) -> RenderableType:
    name = _text(f"{number}. {interest.name}", "bold")
    return Group(name, _indented(_fields(_interest_fields(interest))))


def _whole(explanation: Explanation) -> Iterator[RenderableType]:
    for failed in explanation.failed_chunks:
        yield _text(f"Chunk {failed.chunk} added no interests: {failed.reason}", "bold")
        yield _indented(_fields([("Reply", _text(failed.reply.strip() or "(empty)"))]))
    for number, interest in enumerate(explanation.interests, 1):
        yield _interest(number, interest)
    if missed := explanation.missed:
        rows = [[category.name, _found_by(category)] for category in missed]
        yield _spaced(Table("Categories missed", ["Category", "Verified by"], rows, text=[0, 1]))
    if explanation.categories:
        yield _spaced(_categories(explanation))
    if explanation.steps:
        yield _arithmetic("From categories to the score", explanation.steps)
    if explanation.early_steps:
        yield _arithmetic("The figures that need no oracle", explanation.early_steps)
    if explanation.held_out:
        yield from _held_out(explanation.held_out)


def _summary_line(explanation: Explanation) -> str:
    sentences, steps = [], explanation.taste.steps[:1] if explanation.taste else []
    if interests := explanation.interests:
        verified = sum(interest.status == VERIFIED for interest in interests)
        sentences.append(f"{verified:,} of {plural(len(interests), 'interest')} verified.")
        last = [step for step in explanation.steps if step.value is not None][-1:]
        held_out = explanation.held_out.steps[:1] if explanation.held_out else []
        steps = [*last, *explanation.early_steps, *held_out, *steps]
    sentences += [f"{step.name} {_value(step)}." for step in steps if step.value is not None]
    return " ".join(sentences)


def _arithmetic(title: str, steps: Sequence[Step], notes: Sequence[str] = ()) -> RenderableType:
    lines = [[step.name, step.formula, step.working, _value(step)] for step in steps]
    headings = ["Figure", "Formula", "Working", "Value"]
    return _spaced(Table(title, headings, lines, notes, text=[0, 1, 2]))


def _taste_test(explanation: Explanation, *, brief: bool) -> Iterator[RenderableType]:
    if explanation.why_no_taste:
        yield from (_text(explanation.why_no_taste), Text())
    if not (taste := explanation.taste):
        return
    yield _text(f"Taste test, {f'group {taste.group}' if taste.group else 'alone'}", "bold")
    yield from map(_text, taste.notes)
    yield _indented(_fields(_taste_fields(taste, brief=brief)))
    if taste.contrasts:
        yield _spaced(_contrasts(taste))
    if brief:
        yield from (_text(_figures(taste.steps)), Text())
    else:
        yield _arithmetic(f"From hidden items to {taste.steps[0].name}", taste.steps)


def _taste_fields(taste: ExplainedTaste, *, brief: bool) -> Iterator[tuple[str, RenderableType]]:
    if not taste.failure:
        yield "Likes", _text("; ".join(taste.likes) or "(none)")
        yield "Dislikes", _text("; ".join(taste.dislikes) or "(none)")
    elif not brief:
        yield "Reply", _text(taste.reply.strip() or "(empty)")
    yield "Own items", _text(_tally(taste.own))
    for position, mate in enumerate(taste.mates):
        yield "" if position else "Others'", _text(f"{_tally(mate)}: user {one_line(mate.user_id)}")
    yield "", _text(taste.meaning, "dim")
    for outcome in () if brief else (RIGHT, WRONG):
        if items := [item for item in taste.own.items if item.outcome == outcome]:
            yield outcome.capitalize(), Group(*map(_tried_item, items))


def _tally(user: TriedUser) -> str:
    return f"{user.right} right and {user.wrong} wrong, of {plural(user.counted, 'hidden item')}"


def _tried_item(item: TriedItem) -> RenderableType:
    facts = Text(f"{signal_name(item.signal)}, about a {item.about}")
    return _object(facts, item.object_id, item.text)


def _contrasts(taste: ExplainedTaste) -> Table:
    def side(whose: str, pairs: Pairs) -> list[str]:
        return [whose, *map(count, pairs), signed_figure(pairs.order)]

    rows = []
    for one in taste.contrasts:
        rows.append([one.mate, *side("own", one.own_pairs), ""])
        rows.append(["", *side("theirs", one.their_pairs), signed_figure(one.difference)])
    headings = ["User", "Items", "Pairs", "In order", "Reversed", "Order", "Own - theirs"]
    title = "The same profile on the group's other users"
    return Table(title, headings, rows, [HOW_ORDER_COUNTS], keys=2, text=[0, 1])


def _held_out(held_out: ExplainedHoldout) -> Iterator[RenderableType]:
    for group in held_out.groups:
        yield _held_out_group(group)
    meaning = (
        "c is the share of a group that is about any interest of the profile, verified or not. "
        "0.5 is chance. Identity AUC also rewards mere exposure."
    )
    notes = [meaning, *held_out.notes] if held_out.steps else held_out.notes
    yield _arithmetic("From held-out items to their figures", held_out.steps, notes)


def _held_out_group(group: HeldOutGroup) -> RenderableType:
    size = plural(len(group.items), "item")
    if group.items and group.covered is not None:
        size = f"{group.covered} of {size} covered"
    items = sorted(group.items, key=lambda item: not item.covered)
    rows = [[_COVERED[item.covered], item.object_id, item.text] for item in items]
    title = f"Held-out test, {group.name}: {size}"
    return _spaced(Table(title, ["Verdict", "Id", "Text"], rows, text=[0, 1, 2]))


def _interest_fields(interest: ExplainedInterest) -> Iterator[tuple[str, RenderableType]]:
    yield "Verdict", _text(interest.summary, _STYLES[interest.status])
    yield "Category", _text(interest.category or "unjudged")
    if interest.rationale:
        yield "Rationale", _text(interest.rationale)
    if interest.excerpt:
        yield "Excerpt", _text(interest.excerpt)
    if interest.items:
        yield "Cited", Group(*map(_item, interest.items))
    if interest.invented_ids:
        yield "Invented", _text(f"{', '.join(interest.invented_ids)} (not in the history)")
    for check in interest.checks:
        yield "Rule", _text(f"{check.text}: {'met' if check.met else 'not met'}")
    if interest.note:
        yield "", _text(interest.note)
    retrieval = interest.retrieval
    score = "" if retrieval.score is None else f" Specificity {figure(retrieval.score)}."
    yield "Retrieval", _text(retrieval.summary + score)
    for pick in retrieval.wrong_picks:
        yield "", _object(Text("picked instead"), pick.object_id, pick.text)
    if interest.citation_rating is not None:
        edits = "" if interest.edits else " Nothing to change."
        yield "Citations", _text(f"CiteEval-Auto {figure(interest.citation_rating)}.{edits}")
    for edit in interest.edits:
        yield "", _object(_text(f"{edit.action}: {edit.phrase}"), edit.object_id, edit.text)


def _item(item: CitedItem) -> RenderableType:
    facts = Text(f"{signal_name(item.signal)}, ")
    facts.append(_RELEVANCE[item.relevant], "red" if item.relevant is False else None)
    if item.retrieved is not None:
        facts.append(f", {_RETRIEVED[item.retrieved]} in the test")
    return _object(facts, item.object_id, item.text)


def _object(facts: Text, object_id: str | None, text: str | None) -> RenderableType:
    heading = facts if object_id is None else _text(f"[{one_line(object_id)}] ") + facts
    heading.stylize("dim")
    return Group(heading, Padding.indent(_text(text), 2)) if text else heading


def _found_by(category: UserMissedCategory) -> str:
    found = "; ".join(f"{label}: {', '.join(names)}" for label, names in category.found_by.items())
    named = " (this model named it, but its evidence did not hold)" if category.named else ""
    return (found or "the oracle file") + named


def _categories(explanation: Explanation) -> Table:
    rows = [
        [
            line.name,
            f"{line.verified} of {line.interests}",
            figure(line.groundedness),
            figure(line.specificity),
            _IN_ORACLE[line.in_oracle],
        ]
        for line in explanation.categories
    ]
    note = "G_c is the share of a category's interests that are verified; S_c, their specificity."
    headings = ["Category", "Verified", "G_c", "S_c", "In oracle"]
    return Table("Categories named", headings, rows, [note])


def _spaced(table: Table) -> RenderableType:
    return Group(table, Text())


def _fields(fields: Iterable[tuple[str, RenderableType]]) -> RichTable:
    grid = RichTable.grid(padding=(0, 1))
    grid.add_column(style="dim", width=len("Retrieval "), no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields:
        grid.add_row(Text(name), value)
    return grid


def _indented(part: RenderableType) -> RenderableType:
    return Padding(part, (0, 0, 1, _INDENT), expand=False)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")
