"""What `datasets`, `convert`, `inspect` and `synthesize` print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gistbench.records.engagement import SIGNALS
from gistbench.text import listing, one_line, plural

if TYPE_CHECKING:
    from gistbench.data.conversion import Conversion
    from gistbench.data.inspection import Inspection, Spread
    from gistbench.data.publishers.base import DatasetInfo
    from gistbench.data.synthesis import Shape, Synthesis


def catalogue_text(datasets: Iterable["DatasetInfo"]) -> str:
    own = "For your own log, give -d a path or hf:owner/name. `gistbench inspect` checks one."
    return _paragraphs(*map(_dataset_lines, datasets), [own])


def _dataset_lines(dataset: "DatasetInfo") -> list[str]:
    name, to_convert = dataset.name, dataset.access == "convert"
    use = f"convert {name} FOLDER -o {name}.parquet" if to_convert else f"run -d {name}"
    facts = {
        "Signals": ", ".join(dataset.config.signals) if dataset.config else "",
        "From": dataset.url,
        "Terms": dataset.terms if dataset.url else "",
        "Files": dataset.files,
        "Use": f"gistbench {use}",
    }
    return [
        f"{name}: {dataset.about}",
        *(f"  {label:<8} {fact}" for label, fact in facts.items() if fact),
    ]


def conversion_text(conversion: "Conversion", output: str) -> str:
    read, written = conversion.counts.read, conversion.signals.total()
    dropped = _counts(dict(conversion.counts.dropped.most_common()), read)
    return _paragraphs(
        [f"Read {plural(read, 'row')} from {listing(conversion.files)}."],
        [f"Dropped {plural(read - written, 'row')}:", *dropped] if dropped else ["Dropped none."],
        [
            f"Wrote {plural(written, 'row')} to {output}, with "
            f"{plural(len(conversion.users), 'user')} and "
            f"{plural(len(conversion.objects), conversion.config.object_name)}:",
            *_signal_counts(conversion.signals),
        ],
    )


def inspection_text(inspection: "Inspection") -> str:
    config = inspection.config
    facts = {
        "Dataset": inspection.name,
        "Digest": inspection.digest,
        "Users": f"{inspection.users:,}",
        "Objects": f"{inspection.objects:,}",
        "Engagements": f"{inspection.engagements:,}",
        "History length": _spread(inspection.history_lengths),
        "Config": f"{config.name} (an object is called {config.object_name!r})",
        "Evidence rule": inspection.rule.describe(),
    }
    findings = [f"  - {finding.message}" for finding in inspection.findings]
    return _paragraphs(
        [f"{label:<15} {one_line(fact)}" for label, fact in facts.items()],
        ["Signals:", *_signal_counts(inspection.signals)],
        ["What can hurt a run:", *findings]
        if findings
        else ["Found nothing that will hurt a run."],
    )


def synthesis_text(synthesis: "Synthesis", output: str) -> str:
    real, made = _figures(synthesis.real), _figures(synthesis.synthetic)
    sizes = synthesis.cohort_sizes
    rows = [("", "Real", "Synthetic"), *((label, real[label], made[label]) for label in real)]
    rare = synthesis.single_user_rows
    return _paragraphs(
        [
            f"Wrote {plural(synthesis.synthetic.users, 'history', 'histories')} to {output}, from "
            f"{plural(len(sizes), 'cohort')} of {min(sizes):,} to {max(sizes):,} real users."
        ],
        [f"{label:<24} {left:>12} {right:>12}" for label, left, right in rows],
        [
            f"Distance between the category shares: {synthesis.category_distance:.3f} "
            "(0 is the same, 1 disjoint)",
            f"Largest share of a history from one real user: {synthesis.largest_share:.1%}",
            f"Rows whose object only one real user engaged with: {rare:,}"
            + (" (--min-object-users 2 leaves them out)" if rare else ""),
        ],
    )


def _figures(shape: "Shape") -> dict[str, str]:
    lengths = shape.history_lengths
    return {
        "Users": f"{shape.users:,}",
        "Engagements": f"{shape.engagements:,}",
        **{signal: f"{share:.1%}" for signal, share in shape.signal_shares.items()},
        "Shortest history": f"{lengths.min:,.0f}",
        "Median history": f"{lengths.median:,.0f}",
        "Mean history": f"{lengths.mean:,.0f}",
        "Longest history": f"{lengths.max:,.0f}",
        "Categories": f"{shape.categories:,}",
        "Categories per history": f"{shape.categories_per_history:.1f}",
    }


def _spread(spread: "Spread") -> str:
    return ", ".join(f"{name} {value:,.0f}" for name, value in spread._asdict().items())


def _signal_counts(counts: Mapping[str, int]) -> list[str]:
    present = {signal: counts[signal] for signal in SIGNALS if counts.get(signal)}
    return _counts(present, sum(present.values()))


def _counts(counts: Mapping[str, int], total: int) -> list[str]:
    width = len(f"{total:,}")
    return [f"  {n:>{width},}  {n / total:>6.1%}  {label}" for label, n in counts.items()]


def _paragraphs(*paragraphs: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs)
