"""One voice: what holds for the flags of every command."""

from collections import defaultdict
from contextlib import suppress

import click
import pytest
from click.shell_completion import ShellComplete

from gistbench.cli import main
from gistbench.errors import InputError
from gistbench.tests.command_reference import contexts


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds, long_names = defaultdict(set), defaultdict(set)
    for context in contexts():
        for option in context.command.params:
            if isinstance(option, click.Option):
                kinds[option.opts[-1]].add((option.is_flag, option.metavar))
                long_names[option.opts[0]].add(option.opts[-1])
    assert {
        flag: {metavar for _, metavar in found} for flag, found in kinds.items() if len(found) > 1
    } == {
        "--dataset": {"NAME|PATH", "NAME"},  # `download` has nothing to fetch from a path
        "--output": {"FILE", "DIR"},  # `export` writes two files
    }
    assert [short for short, found in long_names.items() if len(found - {short}) > 1] == []


def test_every_option_has_help_and_every_command_an_example():
    for context in list(contexts())[1:]:
        page = context.get_help()
        assert context.command_path in page.partition("Example")[2]
        assert "x>" not in page
        assert all(p.help for p in context.command.params if isinstance(p, click.Option))


@pytest.mark.parametrize(
    ("words", "start", "expected"),
    [
        ([], "sc", [("score", "plain")]),
        (["score"], "--resu", [("--results-db", "plain")]),
        (["score", "--format"], "la", [("latex", "plain")]),
        (["score", "--results-db"], "r", [("r", "file")]),
        (["run", "-d"], "lo", [("lo", "file")]),
        (["merge"], "shard", [("shard", "file")]),
        (["run", "--judge"], "", []),
    ],
)
def test_completion(words, start, expected):
    found = ShellComplete(main, {}, "gistbench", "_COMPLETE").get_completions(words, start)
    assert [(item.value, item.type) for item in found] == expected


@pytest.mark.parametrize("command", [["cite"], ["audit", "evidence"]])
def test_a_dry_run_on_a_store_reads_as_that_of_a_run(run, cli, server, command):
    run("-m", "strong")
    server.calls.clear()
    store = (*command, "--results-db", "r.db", "--base-url", server.url, "--dry-run", "--judge")
    priced = cli(*store, "j", "--price", "1,2").stdout
    for part in ("; nothing was called", "j: $1 in and $2 out", "Assumptions: ", "total"):
        assert part in priced
    assert "--price j=INPUT,OUTPUT" in cli(*store, "j").stdout
    assert "takes no calls" in cli(*store, "builtin:lexical").stdout
    assert "Leave --json out" in cli(*store, "j", "--json", exit_code=2).stderr
    assert "There is no judge 'builtin:x'" in cli(*store, "builtin:x", exit_code=2).stderr
    assert not server.calls


@pytest.mark.parametrize(
    "line",
    [
        "explain -m a --user 1 --user 2",
        "export -m a -m b --predictions p.jsonl",
    ],
)
def test_a_flag_that_repeats_elsewhere_is_not_dropped_in_silence(cli, line):
    assert "takes only one" in cli(*line.split(), "--results-db", "r.db", exit_code=2).stderr


def test_every_single_valued_flag_given_twice_is_warned_of(caplog):
    for context in list(contexts())[1:]:
        for option in context.command.params:
            if isinstance(option, click.Option) and not option.is_flag:
                caplog.clear()
                with suppress(click.UsageError, InputError):
                    twice = [option.opts[0], "1", f"{option.opts[-1]}=2"]
                    context.command.make_context("gistbench", twice)
                warning = f"{'/'.join(option.opts)} was given 2 times, and only the last counts."
                is_refused = option.name in ("predictions", "items", "users")
                assert caplog.messages == ([] if option.multiple or is_refused else [warning])


def test_the_last_of_a_repeated_flag_counts_and_no_value_is_shown(run, server):
    keys = ("--api-key", "first-key", "--api-key", "second-key")
    said = run("-m", "strong", "-n", 1, "-n", 2, *keys).stderr
    assert "Warning: -n/--num-users was given 2 times" in said
    assert "on 2 users" in said
    assert "first-key" not in said


def test_a_key_for_each_of_two_urls_goes_to_neither(run, server):
    first = ("--base-url", server.url, "--api-key", "first-key")
    second = ("--base-url", f"{server.root}/other/v1", "--api-key", "second-key")
    assert "Give one key" in run("-m", "strong", *first, *second, exit_code=2).stderr
    assert not server.calls


def test_a_second_file_is_refused_where_both_would_seem_to_count(run, server):
    twice = ("--predictions", "a.jsonl", "--predictions", "b.jsonl")
    assert "takes one file" in run("-m", "mine", *twice, exit_code=2).stderr
