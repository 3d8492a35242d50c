"""What `merge` and `import` print."""

from collections import defaultdict

from gistbench.store.boards import describe_boards
from gistbench.store.copying import Copied
from gistbench.store.merging import Merged, ShardGap, TasteGap
from gistbench.text import listing, plural


def merged_text(merged: Merged, target: str) -> str:
    holds = f"{target} holds {plural(len(merged.boards), 'board')}"
    boards = f"{holds}:\n{describe_boards(merged.boards)}" if merged.boards else f"{holds}."
    return "\n".join([*map(_input_line, merged.inputs), boards])


def _input_line(copied: Copied) -> str:
    others = {
        "already there": copied.already_there,
        "left out for a conflict": copied.left_out,
        "unfinished and not copied": copied.unfinished,
    }
    rest = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    if copied.findings:
        rest += f"; {plural(copied.findings, 'contamination finding')} added"
    return f"{copied.source}: {plural(copied.added, 'result')} added{rest}."


def gap_warnings(merged: Merged) -> list[str]:
    return [*_shard_warnings(merged.gaps), *_taste_warnings(merged.taste_gaps)]


def _taste_warnings(gaps: list[TasteGap]) -> list[str]:
    """One sentence for all the entries of a board that lack as many users, for the same reason."""
    models = defaultdict(list)
    for gap in gaps:
        lack = f"the taste test lacks {plural(gap.users, 'user')}."
        if gap.shown_more_rows:
            lack += (
                f" The context held only {plural(gap.row_limit or 0, 'row')} in one run, and "
                f"another showed more of {plural(gap.shown_more_rows, 'user')}. Run again into the "
                "merged store, without --shard."
            )
        models[gap.board, lack].append(gap.model)
    return [
        f"On board {board}, there is no lift yet for {listing(labels)}: {lack}"
        for (board, lack), labels in models.items()
    ]


def _shard_warnings(gaps: list[ShardGap]) -> list[str]:
    """One sentence for all the entries of a board that lack the same shards."""
    models = defaultdict(list)
    for gap in gaps:
        for state, shards in (("missing", gap.missing), ("unfinished", gap.unfinished)):
            if shards:
                names = listing((f"{shard}/{gap.shards}" for shard in shards), 20)
                what = f"shards {names} are" if len(shards) > 1 else f"shard {names} is"
                models[f"On board {gap.board}, {what} {state}"].append(gap.model)
    return [
        f"{lack} for {listing(labels)}. Run what is lacking, and merge again."
        for lack, labels in models.items()
    ]
