"""Describe the command line and the public Python API as JSON."""

import dataclasses
import importlib
import inspect

import click

from gistbench.cli import main

# The names in the release's docs/python-api.md, by module.
PUBLIC = {
    "": "evaluate load_results",
    "cli": "main MIN_ORACLE_MODELS",
    "client": "LLMClient LLMClient.chat OpenAIClient OpenAIClient.chat",
    "data": "load_dataset validate_dataset sample_users detect_dataset_config",
    "download": "download_dataset load_mock_dataset",
    "errors": "GistbenchError InputError DownloadError EndpointError IncompleteError",
    "schema": "Engagement Interest IGResult ISResult UserScore DatasetConfig DATASET_CONFIGS "
    "Oracle Oracle.count Oracle.user_ids Oracle.merge Oracle.from_file Oracle.to_file "
    "load_bundled_oracle load_mock_oracle",
    "steps.pipeline": "run_benchmark",
    "steps.scoring": "compute_user_score",
    "steps.taxonomy": "Taxonomy Taxonomy.__len__ Taxonomy.from_csv load_default_taxonomy",
    "store": "ResultsStore ResultsStore.__enter__ ResultsStore.__exit__ ResultsStore.close "
    "ResultsStore.rescore_all ResultsStore.rescore_with_oracle ResultsStore.list_models "
    "ResultsStore.list_users",
}


def commands(command=main, path="gistbench"):
    """Every command and subcommand, with its arguments in order and its flags by spelling."""
    context = click.Context(command, help_option_names=["-h", "--help"])
    arguments, flags = [], {}
    for parameter in command.get_params(context):
        shape = {
            "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
            "repeats": parameter.multiple,
            "required": parameter.required,
            "choices": list(getattr(parameter.type, "choices", [])),
        }
        if isinstance(parameter, click.Argument):
            arguments.append(shape)
        else:
            flags |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], shape)
    found = {path: {"arguments": arguments, "flags": flags}}
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def describe(name):
    """What callers rely on in a name such as `schema:Oracle.count`."""
    module, _, attributes = name.partition(":")
    value = importlib.import_module(f"gistbench.{module}".rstrip("."))
    for attribute in attributes.split("."):
        value = getattr(value, attribute)
    if isinstance(value, click.Command | property):
        return {}
    if isinstance(value, dict):
        return {"keys": sorted(value)}
    if not callable(value):
        return {"value": value}
    if inspect.isclass(value) and issubclass(value, Exception):
        return {"bases": [base.__name__ for base in value.__mro__]}
    if getattr(value, "_is_protocol", False):
        return {}
    described = {"parameters": list(map(_parameter, inspect.signature(value).parameters.values()))}
    if dataclasses.is_dataclass(value):
        described["fields"] = [field.name for field in dataclasses.fields(value)]
    return described


def python_api():
    names = [f"{module}:{name}" for module, names in PUBLIC.items() for name in names.split()]
    return {name: describe(name) for name in names}


def _parameter(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return {"name": parameter.name, "kind": parameter.kind.name, "default": default}
