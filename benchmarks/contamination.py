"""How often the contamination audit flags stand-ins: those that remember, and those that do not.

    python -m benchmarks.contamination [--logs 200]
    python -m benchmarks.contamination -d movielens.parquet

The first takes seeded logs of 40 users and 300 objects. With 200, a rate of 5% has a standard
error of 1.5 points. The second prints each probe's figures on one log of your own. No call is made.
"""

import argparse
from collections import Counter

from gistbench import stats
from gistbench.download import open_dataset
from gistbench.records.contamination import EVIDENCE, PROBES, ProbeResult
from gistbench.tests.contamination import standins
from gistbench.tests.contamination.standins import StandIns

MODELS = ("item_memoriser", "row_memoriser", "text_memoriser", *StandIns.INNOCENT)


def flag_rates(logs: int, models: list[str]) -> None:
    flagged: Counter[tuple[str, str]] = Counter()
    for seed in range(logs):
        dataset = standins.dataset_of(standins.seeded_rows(seed))
        auditor, known = standins.auditor_of(dataset), StandIns(dataset)
        for model in models:
            exposure = standins.audit(auditor, getattr(known, model))
            flagged[model, "any"] += bool(exposure.exposed)
            flagged.update((model, stage) for stage in exposure.stages_with(EVIDENCE))
    print(f"{f'Flagged, of {logs}':16}", *(f"{stage:>12}" for stage in ("any", *PROBES)))
    for model in models:
        print(f"{model:16}", *(f"{flagged[model, stage]:12}" for stage in ("any", *PROBES)))


def one_log(name: str, models: list[str]) -> None:
    dataset = open_dataset(name)
    auditor, known = standins.auditor_of(dataset), StandIns(dataset)
    print(f"{dataset.name:16}{'':22}", *(f"{stage:>24}" for stage in PROBES))
    guesses = {}
    for model in models:
        exposure = standins.audit(auditor, getattr(known, model))
        print(f"{model:16}{exposure.verdict:22}", *map(cell, exposure.probes.values()))
        guesses = guesses or exposure.probes["recall-row"].guesses
    print(*(f"{guess} {rate:.3f}" for guess, rate in guesses.items()), sep=", ")


def cell(probe: ProbeResult) -> str:
    if probe.rate is None:
        return f"{probe.verdict:>24}"
    return f"{probe.rate:.3f} v {probe.control:.3f}, p {probe.p_value:.3f}".rjust(24)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("-d", "--dataset", action="append", default=[])
    parser.add_argument("-m", "--model", action="append", choices=MODELS)
    parser.add_argument("--resamples", type=int, default=stats.RESAMPLES)
    arguments = parser.parse_args()
    stats.RESAMPLES = arguments.resamples
    for log in arguments.dataset:
        one_log(log, arguments.model or list(MODELS))
    if not arguments.dataset:
        flag_rates(arguments.logs, arguments.model or list(MODELS))
