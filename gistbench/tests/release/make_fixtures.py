"""Have the release (commit 5ab0b58) write `fixtures/` and `recorded/`.

    python gistbench/tests/release/make_fixtures.py RELEASE_VENV/bin/gistbench

Run this to add a scenario, never to make a failing test pass: users cannot write their files again.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES, RECORDED = HERE / "fixtures", HERE / "recorded"
FILES = ["log.csv", "prompt.txt", "oracle.json", "results.db", "results.db.cache", "demo.db"]
PROMPT = "Name the hobbies that each {object_name} shows.\n{signals}\n{rule}\n"


@contextmanager
def scratch_folder(*files):
    with tempfile.TemporaryDirectory() as folder:
        for name in files:
            shutil.copy(FIXTURES / name, folder)
        os.chdir(folder)
        yield
        os.chdir(HERE)


def record(name, document):
    text = json.dumps(document, indent=1, ensure_ascii=False)
    (RECORDED / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def remove_paths(store):
    """A run notes its log's absolute path. This is the only edit to what the release stored."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        for run, text in db.execute("SELECT id, details FROM runs").fetchall():
            details = json.loads(text)
            if Path(details["source"]).is_absolute():
                details["source"] = f"/data/{Path(details['source']).name}"
                db.execute("UPDATE runs SET details = ? WHERE id = ?", (json.dumps(details), run))
        db.execute("VACUUM")


def make():
    """Runs in the release's Python. Its wheel has no tests, so they are imported from this tree."""
    import gistbench

    gistbench.__path__.append(str(HERE.parents[1]))
    from gistbench.tests.release import interface, scenarios
    from gistbench.tests.release.scenarios import LOG, Server, run
    from gistbench.tests.standin import write_log

    FIXTURES.mkdir(exist_ok=True)
    RECORDED.mkdir(exist_ok=True)
    record("commands", interface.commands())
    record("python_api", interface.python_api())

    with scratch_folder(), Server() as server:
        write_log(users=len(scenarios.USERS))
        Path("prompt.txt").write_text(PROMPT)
        record("paid_before_the_stop", scenarios.write_results(server))
        record("stored_fields", scenarios.stored_fields())
        run(server, *scenarios.LEXICAL, "-n", 1)
        run(server, *scenarios.MINILM, "-n", 1)
        remove_paths("results.db")
        remove_paths("demo.db")
        for name in FILES:
            shutil.copy(name, FIXTURES)

    with scratch_folder("log.csv"), Server() as server:
        run(server, *LOG, *scenarios.UNFINISHED)
        users = scenarios.user_scores(*scenarios.STORE)
        record("unbroken_run", {"requests": server.take_requests(), "users": users})

    for scenario in scenarios.SCENARIOS:
        with scratch_folder(*FILES), Server() as server:
            record(scenario.__name__, scenario(server))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    python = Path(sys.argv[1]).absolute().with_name("python")
    with tempfile.TemporaryDirectory() as cache:
        environment = {k: v for k, v in os.environ.items() if "OPENAI_" not in k}
        environment |= {"GISTBENCH_CACHE": cache, "ORT_DISABLE_TELEMETRY": "1"}
        command = [python, "-B", "-c", "import make_fixtures; make_fixtures.make()"]
        sys.exit(subprocess.run(command, cwd=HERE, env=environment).returncode)
