"""The docs' examples run, their links lead somewhere, and the command reference is current."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gistbench import TasteTest
from gistbench.errors import DownloadError
from gistbench.judges.registry import built_in_judge
from gistbench.tests import command_reference
from gistbench.tests.command_reference import ROOT
from gistbench.tests.exchange.test_import import write_store
from gistbench.tests.known_tastes import KnownTastes
from gistbench.tests.standin import TOPICS
from gistbench.tests.stores import THREE, query

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page):
    return commands_in("".join(blocks(page, "sh")))


def commands_in(script):
    """The arguments of each `gistbench` line, without any redirection."""
    lines = script.replace("\\\n", "").splitlines()
    return [shlex.split(line.split(" > ")[0])[1:] for line in lines if line.startswith("gistbench")]


@pytest.fixture
def readers_files(log, server, monkeypatch):
    """What the README and the guide suppose that their reader has."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    KnownTastes(users=10, rows_each=30).write(log)
    Path("tuned.txt").write_text("{items}\nWhat does this person like and dislike?")
    examples = TasteTest(log, judge="builtin:lexical").examples("test")
    Path("test-users.txt").write_text("\n".join(example["user_id"] for example in examples))
    genres = ["Horror", "Western", "Musical", "War", "Animation", "Documentary"]
    films = [f"{n},Title {n} (1999),{genres[n % 6]}\n" for n in range(120)]
    ratings = [f"{u},{n},5,{n + 1}\n" for u in range(6) for n in range(40) if (n + u) % 6 < 3]
    Path("ml-latest-small").mkdir()
    Path("ml-latest-small/movies.csv").write_text("movieId,title,genres\n" + "".join(films))
    header = "userId,movieId,rating,timestamp\n"
    Path("ml-latest-small/ratings.csv").write_text(header + "".join(ratings))

    header, *rows = blocks("INSTRUCTIONS.md", "text")[0].splitlines()
    rows += [f"007;v{n};Sourdough loaf {n};Watch;13/01/2024 10:{n}" for n in (40, 41)]
    rows += [
        f"{user};w{n};{TOPICS[n % 3]} tips {n};Watch;14/01/2024 10:{n}"
        for user in range(8, 14)
        for n in range(10, 25)
    ]
    Path("events.csv").write_text("\n".join([header, *rows]))
    Path("profiles.jsonl").write_text(blocks("INSTRUCTIONS.md", "json")[0])

    [study] = blocks("INSTRUCTIONS.md", "toml")
    study = study.replace("http://localhost:8000/v1", server.url)
    Path("study.toml").write_text(study.replace('"synthetic"', '"log.csv"'))

    write_store(path="old.db")
    Path("old-oracle.json").write_text(json.dumps({"oracle": {"u0": [1, 2]}}))
    Path("categories.csv").write_text("category_id,category_name\n1,Chess\n2,Baking\n")


def test_the_readmes_recipe(cli, readers_files):
    _, ranked, _ = (cli(*words).stdout for words in commands("README.md"))
    assert "gpt-5.4-mini" in ranked
    assert len(Path("profiles.jsonl").read_text().splitlines()) == 6


@pytest.mark.minilm
def test_the_guide(cli, readers_files, capsys):
    try:
        built_in_judge("builtin:minilm")
    except DownloadError:
        pytest.skip("MiniLM cannot be downloaded")
    guide = (ROOT / "INSTRUCTIONS.md").read_text(encoding="utf-8")
    printed, notebook = {}, {}
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", guide, re.M | re.DOTALL):
        if language == "python":
            exec(code, notebook)
        else:
            printed |= {" ".join(words): cli(*words).stdout for words in commands_in(code)}

    def output_of(words):
        [output] = [text for command, text in printed.items() if words in command]
        return output

    assert "mean lift of A - B" in output_of("compare tuned")
    assert len(Path("shipped.jsonl").read_text().splitlines()) == 10
    assert list(Path("figures").glob("*.svg"))
    assert r"\# & Model & movielens & log & log: lift & Mean" in output_of("--format latex")
    assert "Qwen3 32B" in output_of("--from-store")
    assert "Sourdough baking" in output_of("--brief")
    assert "Sourdough loaf 40" in output_of("--interest 1")
    assert "The gate is met" in output_of("--no-worse-than")
    from_python = capsys.readouterr().out
    assert "lift" in from_python
    assert from_python.endswith("['baseline:keywords']\n")


def test_the_python_example(capsys):
    exec(*blocks("docs/python-api.md", "python"))
    assert len(capsys.readouterr().out.splitlines()) == 9


def test_the_sql_example(run):
    run(*THREE)
    assert ("weak", "invented_ids", 4) in query(*blocks("docs/store.md", "sql"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if path != "url":  # the citations page shows the form [1](url)
            assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_command_reference_is_current():
    stale = "Run: python -m gistbench.tests.command_reference"
    assert command_reference.PAGE.read_text(encoding="utf-8") == command_reference.render(), stale


def test_every_command_has_an_example_and_every_option_its_help():
    for context in command_reference.contexts():
        assert "gistbench " in context.get_help().partition("\n")[2], context.command_path
        options = [p for p in context.command.params if p.param_type_name == "option"]
        assert [option.name for option in options if not option.help] == []


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from gistbench.cli import main; main(['--help'], standalone_mode=False); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    loaded = loaded.splitlines()[-1].split()
    assert "gistbench.cli.commands.run" in loaded
    assert not {"aiohttp", "datasets", "numpy", "openai", "pandas", "pyarrow", "rich"} & {*loaded}


def test_shell_completion(cli, monkeypatch):
    def complete(words):
        monkeypatch.setenv("_MAIN_COMPLETE", "bash_complete")
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(len(words.split()) - 1))
        return cli().stdout.split()

    assert complete("main sm") == ["plain,smoke-test"]
    assert complete("main run --res") == ["plain,--results-db"]
    assert complete("main score --results-db r") == ["file,r"]
