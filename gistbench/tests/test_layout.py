"""Rules about where code lives, which import-linter cannot check."""

import ast
import re
from graphlib import TopologicalSorter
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


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def imported_by(path, modules):
    """The package's modules that a file imports, in a function or for its types too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in modules:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_no_modules_import_each_other():
    paths = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "tests" not in path.parents]
    modules = {module_name(path): path for path in paths}
    imports = {name: set(imported_by(path, modules)) for name, path in modules.items()}
    assert "gistbench.run.plan" in imports["gistbench.run.prepare"]
    TopologicalSorter(imports).prepare()  # raises an error that names any cycle
