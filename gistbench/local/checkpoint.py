"""A Hugging Face model or an adapter on disk: where it is, what identifies it, and its mask."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xxhash

from gistbench.errors import DownloadError, InputError
from gistbench.files import read_json, write_text
from gistbench.seeds import digest

CAUSAL, SEGMENT = ATTENTIONS = ("causal", "segment")

RECORD = "gistbench.json"
"""The file in which `gistbench train` records an adapter's mask, and how it was trained."""

_ADAPTER_CONFIG = "adapter_config.json"
_FILES = ("*.safetensors", "*.json", "*.jinja", "*.model", "merges.txt", "vocab.txt")
"""All that is read of a checkpoint: no code, and no pickle."""

_MODEL_JSON = (
    RECORD,
    _ADAPTER_CONFIG,
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.json",
    "vocab.json",
)
_BLOCK_BYTES = 1 << 22


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder, or an adapter's with its `base`.

    `name` is a hub id, which has a `revision`, or a folder's absolute path. `identity` changes
    whenever anything does that could change a reply.
    """

    name: str
    folder: Path
    identity: str
    revision: str | None = None
    base: "Checkpoint | None" = None
    attention: str = CAUSAL

    @classmethod
    def find(cls, given: str) -> "Checkpoint":
        """The checkpoint in a folder, or at `ID` or `ID@REVISION` on the hub, downloaded once."""
        folder, revision = Path(given).expanduser(), None
        if given and folder.is_dir():
            name = str(folder := folder.resolve())
        else:
            name, _, asked = given.partition("@")
            folder = _download(name, asked or None)
            revision = folder.name
        _check_has_weights(given, folder)
        identity = f"{name}@{revision}" if revision else f"weights@{_digest_of_files(folder)}"
        base = _base_of(given, folder) if (folder / _ADAPTER_CONFIG).is_file() else None
        identity += f" on {base.identity}" if base else ""
        attention = read_record(folder).get("attention", CAUSAL)
        if attention not in ATTENTIONS:
            raise InputError(
                f"{folder / RECORD} names the mask {attention!r}. It must be causal or segment."
            )
        return cls(name, folder, identity, revision, base, str(attention))

    def require_its_own_base(self) -> None:
        """An adapter on other weights than it was trained on is no model that anybody made."""
        trained_on = read_record(self.folder).get("base")
        if self.base and trained_on not in (None, self.base.identity):
            raise InputError(
                f"The adapter {self.name} was trained on other weights than {self.base.name} now "
                "has. Restore them, or give --same-model if only their place has changed."
            )


def read_record(folder: Path) -> dict[str, object]:
    """What `gistbench train` recorded in this folder, if anything."""
    record = read_json(folder / RECORD) if (folder / RECORD).is_file() else {}
    if not isinstance(record, dict):
        raise InputError(f"{folder / RECORD} must hold a JSON object. Restore it, or train again.")
    return record


def write_record(folder: Path, record: dict[str, object]) -> None:
    write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    try:
        folder = snapshot_download(
            name, revision=revision, allow_patterns=list(_FILES), ignore_patterns=["*/*"]
        )
    except (HFValidationError, RepositoryNotFoundError):
        raise InputError(
            f"{name!r} is neither a folder nor a Hugging Face id that you can read. Give one, such "
            "as HuggingFaceTB/SmolLM2-135M-Instruct. For a gated or private model, set HF_TOKEN."
        ) from None
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise DownloadError(
            f"{name} is not a folder, and could not be fetched from Hugging Face: {cause}. Check "
            "the name and the network."
        ) from error
    return Path(folder)


def _check_has_weights(given: str, folder: Path) -> None:
    if any(folder.glob("*.safetensors")):
        return
    if (folder / RECORD).is_file():
        raise InputError(
            f"The training of {given} did not end. Run the same `gistbench train` to finish it."
        )
    raise InputError(
        f"{given} has no .safetensors weights. Give a model or an adapter as transformers' "
        "`save_pretrained` writes it. For GGUF, start a server and give --base-url."
    )


def _base_of(given: str, adapter: Path) -> Checkpoint:
    config = read_json(adapter / _ADAPTER_CONFIG)
    name = config.get("base_model_name_or_path") if isinstance(config, dict) else None
    if not name or (Path(name) / _ADAPTER_CONFIG).is_file():
        raise InputError(
            f"The adapter {given} names no whole model as its base. Set base_model_name_or_path in "
            f"its {_ADAPTER_CONFIG}."
        )
    try:
        base = Checkpoint.find(f"{name}@{config['revision']}" if config.get("revision") else name)
    except (InputError, DownloadError) as error:
        raise type(error)(
            f"The base of the adapter {given} is missing. {error} If it has moved, set "
            f"base_model_name_or_path in the adapter's {_ADAPTER_CONFIG}."
        ) from None
    return base


def _digest_of_files(folder: Path) -> str:
    digests = {}
    for path in {
        path for pattern in _FILES for path in folder.glob(pattern) if _is_model_file(path)
    }:
        hashed = xxhash.xxh3_128()
        with path.open("rb") as file:
            for block in iter(partial(file.read, _BLOCK_BYTES), b""):
                hashed.update(block)
        digests[path.name] = hashed.hexdigest()
    return digest(digests)[:16]


def _is_model_file(path: Path) -> bool:
    """False for other JSON, such as results that people keep beside the weights."""
    return path.suffix != ".json" or path.name in _MODEL_JSON
