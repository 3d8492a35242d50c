"""The size of a report on 8 models x 1,000 users x 150 interests, and how soon it opens.

    python -m benchmarks.report [--store large.db]

Opening is timed in headless Chromium, against a report on 10 users, as the best of three rounds.
The generated store takes about 1 GB of disk. Its texts are short, so it packs better than a real
one, for which the default evidence stops at 14 MB.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.large_store import write_large_store
from gistbench.analysis.leaderboard import build_leaderboard
from gistbench.report.html import write_report
from gistbench.store.boards import find_board
from gistbench.store.database import Database
from gistbench.tests.report.chromium import find_chromium, headless_chromium

ROUNDS = 3
STEPS = {
    "open": None,
    "list the users": (".ranking a", "#user-table tbody a"),
    "show one user": ("#user-table tbody a", ".column"),
}


def write(store: Path, page: Path) -> None:
    with Database(store) as db:
        began = time.process_time()
        leaderboard = build_leaderboard(db, find_board(db))
        ranked = time.process_time()
        report = write_report(db, leaderboard, page)
        ranking, writing = ranked - began, time.process_time() - ranked
    size = page.stat().st_size
    print(
        f"{len(leaderboard.scores.user_ids):,} users, {len(report.evidence_users)} with evidence: "
        f"{size / 1e6:.1f} MB. Written in {writing:.1f} s "
        f"of CPU, {writing / ranking:.1f} times the ranking's."
    )


def browse(browser, page: Path) -> dict[str, tuple[float, float]]:
    """The seconds until each step is painted: on the clock, and of the tab's CPU."""
    tab, seconds = browser.new_page(), {}
    tools = tab.context.new_cdp_session(tab)
    tools.send("Performance.enable")

    def now() -> tuple[float, float]:
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        return time.perf_counter(), metrics["ProcessTime"]

    for step, selectors in STEPS.items():
        clock, cpu = now()
        if selectors:
            tab.locator(selectors[0]).first.click()
            tab.locator(selectors[1]).first.wait_for()
        else:
            tab.goto(page.as_uri())
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        ended = now()
        seconds[step] = (ended[0] - clock, ended[1] - cpu)
    tab.close()
    return seconds


def compare(small: Path, large: Path) -> None:
    with headless_chromium() as browser:
        rounds = [(browse(browser, small), browse(browser, large)) for _ in range(ROUNDS)]
    for step in STEPS:
        few, many = (min(times[step] for times in size) for size in zip(*rounds, strict=True))
        print(
            f"{step}: {many[0]:.2f} s, {many[0] / few[0]:.1f} times the small report's; "
            f"{many[1]:.2f} s of the tab's CPU"
        )


def measure(store: Path | None, folder: Path) -> None:
    small, large = folder / "small.html", folder / "large.html"
    write_large_store(folder / "small.db", users=10, evidence=True)
    write(folder / "small.db", small)
    if store is None:
        write_large_store(store := folder / "large.db", evidence=True)
    write(store, large)
    if find_chromium():
        compare(small, large)
    else:
        print("There is no Chromium on PATH, so opening is not timed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", type=Path, help="a store to use, in place of generating one")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args().store, Path(scratch))
