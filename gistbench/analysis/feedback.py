"""What one profile got right and wrong, in words that a person or a prompt optimiser can use."""

from collections.abc import Sequence
from statistics import fmean

from gistbench.analysis.taste_explanation import NEITHER, RIGHT, WRONG, TriedItem, tried_on
from gistbench.lift import contrasts
from gistbench.prompts.layout import quoted
from gistbench.records.taste import GRADES, GroupTest, TasteResult
from gistbench.text import plural

_ITEMS_SHOWN = 5


def feedback(user_id: str, test: GroupTest, result: TasteResult) -> str:
    own, found = tried_on(user_id, test, user_id, result), contrasts(user_id, test, result)
    lines = [
        f"Of this person's {plural(own.counted, 'next item')}, the lists got {own.right} right and "
        f"{own.wrong} wrong."
    ]
    if len({item.signal for item in own.items}) > 1:
        ours = fmean(one.own_order for one in found)
        theirs = fmean(one.their_order for one in found)
        lines.append(
            f"They order this person's items at {ours:+.3f} and other people's at {theirs:+.3f}, "
            "where 0 is chance and 0.5 is perfect. Only the difference counts, so what everybody "
            "likes or dislikes earns nothing."
        )
    unnamed = [item for item in own.items if item.about == NEITHER]
    best, worst = (extreme(GRADES[item.signal] for item in own.items) for extreme in (max, min))
    parts = {
        "Wrong": [item for item in own.items if item.outcome == WRONG],
        "Right": [item for item in own.items if item.outcome == RIGHT],
        "Missed likes": [item for item in unnamed if GRADES[item.signal] == best],
        "Missed dislikes": [item for item in unnamed if GRADES[item.signal] == worst != best],
    }
    return "\n".join([*lines, *(_listed(title, items) for title, items in parts.items() if items)])


def _listed(title: str, items: Sequence[TriedItem]) -> str:
    def line(item: TriedItem) -> str:
        about = "" if item.about == NEITHER else f", taken for a {item.about}"
        return f"- {quoted(item.text)}: {item.signal}{about}"

    return "\n".join([f"{title} ({len(items)}):", *map(line, items[:_ITEMS_SHOWN])])
