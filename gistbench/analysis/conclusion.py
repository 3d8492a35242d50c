"""A board's verdict, in plain sentences: who knows these users best, and whose evidence holds."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

from gistbench.analysis.estimates import Estimate, Pair
from gistbench.analysis.shortfall import out_of
from gistbench.metrics import LIFT, METRICS, TASTE_AUC
from gistbench.records.taste import GROUP_SIZE
from gistbench.scoring import BoardScores
from gistbench.stats import ALPHA, SAME, fewest_users
from gistbench.taste_scoring import USERS_PRICED
from gistbench.text import in_words, listing, plural

_IDENTITY_AUC = "identity_auc"
_JUDGED_ITSELF = "it judged itself. Run it again with another --judge"
_POWER = 0.8
_MOST_USERS_ADVISED = 100_000
_WHICH_TO_USE = (
    "Choose a model by lift: how much better its profile orders a user's next items than other "
    "people's. Use the score to check that what it says is backed by the history."
)

Estimates = Mapping[str, Estimate]
"""One metric's estimates by label, the highest first."""


class Verdict(NamedTuple):
    """`paragraphs` are for people, and say why where there is no `best_by_lift`."""

    best_by_lift: str | None
    paragraphs: list[str]


def conclude(
    scores: BoardScores, estimates: Mapping[str, Estimates], waiting: str | None
) -> Verdict:
    """`estimates` has, by metric, the entries with a standing. `waiting` says what scores lack."""
    best, of_taste = _of_taste(scores, estimates)
    of_evidence = _of_evidence(scores, estimates[scores.evidence_metric], waiting)
    parts = ([*of_taste, *_without_standing(scores), *_costs(scores)], of_evidence)
    paragraphs = [" ".join(sentences) for sentences in parts if sentences]
    return Verdict(best, [*paragraphs, _WHICH_TO_USE] if estimates.get(LIFT) else paragraphs)


def how_to_finish(scores: BoardScores, label: str) -> str:
    """What gives the entry a standing in the taste test."""
    lacks = scores.shortfall(label, LIFT)
    return f"That is because {lacks.why}" if lacks else "Run it again to finish it."


def _without_standing(scores: BoardScores) -> list[str]:
    taste, sentences = scores.taste, []
    for label, entry in taste.entries.items():
        if reason := entry.why_no_standing:
            advice = how_to_finish(scores, label)
            sentences.append(f"{label} has no standing in the taste test: {reason}. {advice}")
        elif not taste.counted_groups(label):
            sentences.append(f"{label} has no lift, for want of a group of {GROUP_SIZE} users.")
    return sentences


def _costs(scores: BoardScores) -> list[str]:
    """What `profile` would cost with each entry, unless none is known to cost anything."""
    costs = {
        label: taste.profiling_cost
        for label, taste in scores.taste.entries.items()
        if not scores.stored.entries[label].is_control
        if any(not result.fingerprint for result in taste.results.values())
    }
    if not any(costs.values()):
        return []
    each = (f"{_dollars(cost)} with {label}" for label, cost in costs.items())
    return [f"Profiling {USERS_PRICED:,} such users would cost {listing(each, len(costs))}."]


def _dollars(cost: float | None) -> str:
    if not cost:
        return "an unknown sum" if cost is None else "nothing"
    return f"${cost:,.2f}" if cost >= 0.005 else "under $0.01"


def _of_taste(
    scores: BoardScores, estimates: Mapping[str, Estimates]
) -> tuple[str | None, list[str]]:
    taste = scores.taste
    if lifts := estimates.get(LIFT):
        return _by_lift(scores, lifts)
    if not taste.entries:
        return None, [
            "There is no lift, since the taste test was not made. The score alone cannot tell what "
            "a user likes from what they were shown."
        ]
    if not taste.has_groups:
        return None, [
            f"There is no lift: it takes {GROUP_SIZE} users whose hidden items were not all "
            "received alike, and this run had fewer."
        ]
    if taste.has_one_signal:
        return None, _by_identity(scores, estimates[_IDENTITY_AUC])
    return None, []


def _by_lift(scores: BoardScores, lifts: Estimates) -> tuple[str | None, list[str]]:
    leader, lift = next(iter(lifts.items()))
    figure = f"lift {lift.value:+.3f} (95% CI {lift.ci.low:+.3f} to {lift.ci.high:+.3f})"
    figure += f", on {plural(lift.users, 'user')}"
    if all(one.ci.low <= SAME for one in lifts.values()):
        sentence = f"Nobody is above chance on these users. The highest is {leader}: {figure}."
        needed = _users_to_tell(list(scores.values(leader, LIFT).values()), GROUP_SIZE, tests=1)
        if not needed or scores.stored.entries[leader].is_control:
            return None, [sentence]
        return None, [sentence, f"It would take {needed} to tell."]
    if objection := _objection(scores, leader, lifts):
        return None, [
            f"There is no winner by lift. {leader} has the highest, {figure}, but {objection}."
        ]
    if len(_models(scores, lifts)) == 1:
        return leader, [f"{leader} knows these users better than chance: {figure}."]
    lead = _lead(scores, LIFT, lifts)
    return leader, [f"{leader} knows these users best: {figure}.", lead]


def _objection(scores: BoardScores, leader: str, lifts: Estimates) -> str | None:
    """Why the entry with the highest lift is no winner. The runner-up never takes its place."""
    entry = scores.stored.entries[leader]
    own = scores.values(leader, LIFT)
    if entry.is_control:
        return "it is a control, which understands nobody"
    if lifts[leader].ci.low <= SAME:
        return "that could be chance"
    if fmean(scores.values(leader, TASTE_AUC).values()) <= 0.5 + SAME:
        return "it orders its own users' items no better than chance"
    if scores.judged_itself(leader):
        return _JUDGED_ITSELF
    for rival in lifts:  # a smaller run has the users with most evidence, where lift may be higher
        theirs = scores.values(rival, LIFT)
        gaps = _gaps(own, theirs)
        if theirs.keys() - own.keys() and (not gaps or fmean(gaps) < 0):
            return f"{rival} was tested on other users. Run both on the same ones"
    return None


def _by_identity(scores: BoardScores, identities: Estimates) -> list[str]:
    sentences = ["This log has one signal, so it cannot show liking, and there is no lift."]
    if not identities:
        return sentences
    leader, (value, ci, users, _) = next(iter(identities.items()))
    figure = f"identity AUC {value:.3f} (95% CI {ci.low:.3f} to {ci.high:.3f})"
    figure += f", on {plural(users, 'user')}"
    if ci.low <= 0.5 + SAME or scores.stored.entries[leader].is_control:
        nobody = "No model is shown to be best at recognising a user's feed."
        return [*sentences, nobody, f"The highest is {leader}: {figure}."]
    if scores.judged_itself(leader):
        highest = f"{leader} has the highest, {figure}, but {_JUDGED_ITSELF}."
        return [*sentences, "There is no winner at recognising a user's feed.", highest]
    if len(_models(scores, identities)) == 1:
        return [*sentences, f"{leader} recognises a user's feed better than chance: {figure}."]
    lead = _lead(scores, _IDENTITY_AUC, identities)
    return [*sentences, f"{leader} is best at recognising a user's feed: {figure}.", lead]


def _of_evidence(scores: BoardScores, ranked: Estimates, waiting: str | None) -> list[str]:
    if scores.has_only_taste:
        return ["There is no score, since no user has been through the evidence test."]
    if not scores.oracle:
        return [f"There is no score yet. {waiting}"]
    if not (models := _models(scores, ranked)):
        return []
    metric, (leader, *rivals) = scores.evidence_metric, models
    value, _, users, ties = ranked[leader]
    name = "the paper's score" if metric == "score" else METRICS[metric].heading
    if value <= SAME:
        return [f"The evidence supports nobody's interests: {name} is 0 for every model."]
    figure = f"{value:.3f} by {name}, on {out_of(users, scores.users_due(metric))}"
    if rivals and scores.judged_itself(leader):
        highest = f"{leader} has the highest, {figure}, but {_JUDGED_ITSELF}."
        sentences = ["There is no winner by the evidence.", highest]
    elif rivals:
        sentences = [f"The evidence best supports the interests of {leader}: {figure}."]
        sentences.append(_lead(scores, metric, ranked))
    else:
        sentences = [f"{leader} gets {figure}."]
    controls = [label for label in ranked if label not in models]
    if level := [one for one in controls if _reaches(ranked[one], value, ties.get(one))]:
        verb = "does" if len(level) == 1 else "do"
        how = "as well" if ranked[level[-1]].value >= value - SAME else "about as well"
        sentences.append(
            f"{_names(level)} {verb} {how} while understanding nobody, which is a limit of that "
            "score."
        )
    return sentences


def _reaches(control: Estimate, top: float, tie: Pair | None) -> bool:
    """Whether a control scores as high, or was tested against the top and not told from it."""
    return control.value >= top - SAME or bool(tie and not tie.too_few_users)


def _models(scores: BoardScores, estimates: Estimates) -> list[str]:
    """The labels of all but the controls, the highest first."""
    return [label for label in estimates if not scores.stored.entries[label].is_control]


def _lead(scores: BoardScores, metric: str, estimates: Estimates) -> str:
    """Whether the first model is told apart from all the others, and if not, what that takes."""
    leader, *rivals = _models(scores, estimates)
    top, _, _, ties = estimates[leader]
    if level := [label for label in rivals if estimates[label].value >= top - SAME]:
        return f"It is level with {_names(level)}."
    gaps = {one: _gaps(scores.values(leader, metric), scores.values(one, metric)) for one in rivals}
    # A rival with more users may be behind on the whole, and yet ahead on those that both have.
    tied = [label for label in rivals if label in ties or sum(gaps[label]) <= 0]
    if not tied:
        return f"Its lead over {_names(rivals)} is real."
    tests = math.comb(len(estimates), 2)
    needed = _users_to_tell(gaps[tied[0]], scores.users_per_value(metric), tests)
    advice = f": it would take {needed} to tell" if needed else ""
    return f"Its lead over {_names(tied)} could be chance{advice}."


def _names(labels: Sequence[str]) -> str:
    return in_words(labels) if len(labels) <= 3 else listing(labels, 2)


def _gaps(ours: Mapping[str, float], theirs: Mapping[str, float]) -> list[float]:
    return [value - theirs[unit] for unit, value in ours.items() if unit in theirs]


def _users_to_tell(values: Sequence[float], users_each: int, tests: int) -> str | None:
    """How many users give an 80% chance to show a mean like this one, if it is true and above 0."""
    if not values or (mean := fmean(values)) <= SAME:
        return None
    z = NormalDist().inv_cdf(1 - ALPHA / tests / 2) + NormalDist().inv_cdf(_POWER)
    by_spread = (z * stdev(values) / mean) ** 2 if len(values) > 1 else 0
    users = users_each * math.ceil(max(by_spread, fewest_users(tests), 1.25 * len(values)))
    if users > _MOST_USERS_ADVISED:
        return f"over {_MOST_USERS_ADVISED:,} users"
    return f"about {round(users, 2 - len(str(users))):,} users"
