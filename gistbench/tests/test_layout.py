"""Rules about where code lives, which import-linter cannot check."""

import re
from pathlib import Path

import gistbench

PACKAGE = Path(gistbench.__file__).parent
SQL = re.compile(r"\b(SELECT\b[^.]*\bFROM|INSERT (OR \w+ )?INTO|DELETE FROM|UPDATE \w+ SET)\b")


def test_all_sql_is_in_the_store_or_a_cache():
    files = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    with_sql = {path for path in files if SQL.search((PACKAGE / path).read_text(encoding="utf-8"))}
    assert Path("store/results.py") in with_sql
    elsewhere = {path.parts[0] for path in with_sql} - {"store", "tests"}
    assert elsewhere <= {"client", "embeddings"}  # the call cache, and the cache of vectors
