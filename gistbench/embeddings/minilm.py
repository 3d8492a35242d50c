"""all-MiniLM-L6-v2 under ONNX Runtime, downloaded on first use, and the cache of its vectors.

The multilingual model, in `local/multilingual.py`, shares all but the network.
"""

import hashlib
import json
import logging
import os
import sqlite3
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from gistbench.embeddings.encoders import Matrix
from gistbench.embeddings.words import is_foreign, plain_english, plain_lower_case
from gistbench.embeddings.worker import stop_if_abandoned
from gistbench.errors import DownloadError
from gistbench.files import cache_folder
from gistbench.files.database import explaining
from gistbench.files.writing import create_private

log = logging.getLogger(__name__)

DIMENSIONS = 384

# Vectors are whole multiples of 1/2048. Every partial sum of a dot product then fits a float32
# exactly, so a cosine is the same whatever order a BLAS library adds in.
_SCALE = 2048
_BATCH_TOKENS = 1024
_TEXTS_PER_SAVE = 512
_TEXTS_IN_MEMORY = 30_000
_MIN_PAIRS_FOR_BLAS = 200_000
_LEXICAL_ADVICE = "or use `--judge builtin:lexical`, which needs no download."


class HubModel(NamedTuple):
    """A model on Hugging Face, at one commit."""

    repository: str
    revision: str

    @property
    def cache_name(self) -> str:
        """The name of the file that keeps its vectors."""
        return f"embeddings-{self.revision[:8]}.sqlite"

    def fetch(self, name: str) -> Path:
        """One of its files, downloaded unless the hub's cache has it."""
        import huggingface_hub as hub

        try:
            return Path(hub.hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
            raise DownloadError(
                f"Cannot download {self.repository} from Hugging Face ({type(error).__name__}). "
                f"Check the network and run again, {_LEXICAL_ADVICE}"
            ) from error

    @contextmanager
    def loading(self, tokenizer_file: Path) -> Iterator[None]:
        """Turn a failure to load its files into an error that says which folder to delete."""
        try:
            yield
        except Exception as error:  # these libraries have no base class for their errors
            raise DownloadError(
                f"Cannot load {self.repository} ({error}). "
                f"Delete {tokenizer_file.parents[2]} to download it again, {_LEXICAL_ADVICE}"
            ) from error


MODEL = HubModel("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")


class TokenBatcher:
    """Tokenizes texts, and batches those of one length.

    Padding would waste time, and move a vector's last bits.
    """

    def __init__(self, tokenizer_file: Path) -> None:
        from tokenizers import Tokenizer

        unpadded = {**json.loads(tokenizer_file.read_bytes()), "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(unpadded))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def batches(self, texts: Sequence[str]) -> Iterator[dict[str, list[int]]]:
        """Token ids, by text."""
        by_length = defaultdict(list)
        for text in texts:
            ids = self._tokenizer.encode(text).ids
            by_length[len(ids)].append((text, ids))
        for length, group in by_length.items():
            size = _BATCH_TOKENS // length
            for start in range(0, len(group), size):
                stop_if_abandoned()
                yield dict(group[start : start + size])


def pooled_vector(states: Matrix) -> bytes:
    """The mean of a text's token states, as a unit vector scaled to 16-bit integers."""
    mean = states.mean(axis=0, dtype=np.float64)
    vector: bytes = np.rint(mean / np.linalg.norm(mean) * _SCALE).astype("<i2").tobytes()
    return vector


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> dict[str, bytes]:
        """Each text's `pooled_vector`."""


class Network:
    """The tokenizer and the model. It reads the first 128 tokens of a text."""

    threads = 0
    """How many threads a network that is loaded from now on will use. 0 is one for each core."""

    def __init__(self, tokenizer_file: Path, model_file: Path) -> None:
        # ONNX Runtime reads this on import, and may otherwise send usage reports to its maker.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self._batcher = TokenBatcher(tokenizer_file)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = self.threads
        # Idle threads that spin would take a core from the event loop.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            str(model_file), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, texts: Sequence[str]) -> dict[str, bytes]:
        vectors: dict[str, bytes] = {}
        for batch in self._batcher.batches(texts):
            ids = np.array(list(batch.values()), dtype=np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            states = self._session.run(None, inputs)[0]
            vectors.update(zip(batch, map(pooled_vector, states), strict=True))
        return vectors


class VectorCache:
    """Vectors by the digest of their text, in an SQLite file that processes can share.

    The cache is disposable: no fault in it fails a run.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._warned = False

    def get(self, texts: Iterable[str]) -> dict[str, bytes]:
        """The vectors of those texts that have one."""
        found = {}
        with self._warning_of_faults(), closing(self._connect()) as connection:
            for text in texts:
                query = "SELECT vector FROM vectors WHERE key = ?"
                row = connection.execute(query, (_key(text),)).fetchone()
                if row and isinstance(row[0], bytes):
                    found[text] = row[0]
        return found

    def put(self, vectors: Mapping[str, bytes]) -> None:
        rows = [(_key(text), vector) for text, vector in vectors.items()]
        with self._warning_of_faults(), closing(self._connect()) as connection, connection:
            connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        create_private(self.path)
        connection = sqlite3.connect(self.path)
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        return connection

    @contextmanager
    def _warning_of_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._warned:
                log.warning(
                    "Cannot use the embedding cache %s (%s), so later runs will be slower. "
                    "Delete it if it is damaged, or set GISTBENCH_CACHE to a writable folder.",
                    self.path,
                    error,
                )
            self._warned = True


class MiniLMEncoder:
    """Cosines between sentence embeddings, each computed once and then kept on disk."""

    def __init__(self, network: Embedder, disk: VectorCache, *, multilingual: bool = False) -> None:
        self._multilingual = multilingual
        self._network = network
        self._disk = disk
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def similarities(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix:
        left, right = self.encode(queries), self.encode(texts)
        # BLAS wakes threads that go on spinning, which costs more than a small product does.
        small = len(left) * len(right) < _MIN_PAIRS_FOR_BLAS
        cosines: Matrix = np.einsum("qd,td->qt", left, right) if small else left @ right.T
        return cosines

    def can_read(self, text: str) -> bool:
        return self._multilingual or not is_foreign(text)

    def encode(self, texts: Sequence[str]) -> Matrix:
        """A unit vector for each text, or zeros for one with no word that the network can read."""
        plain = list(map(plain_lower_case if self._multilingual else plain_english, texts))
        with self._lock:
            vectors = {"": bytes(2 * DIMENSIONS), **self._vectors(sorted(set(plain) - {""}))}
        whole = np.frombuffer(b"".join(vectors[text] for text in plain), dtype="<i2")
        return whole.reshape(-1, DIMENSIONS).astype(np.float32) / np.float32(_SCALE)

    def _vectors(self, texts: Sequence[str]) -> dict[str, bytes]:
        vectors = {text: self._recent.pop(text) for text in texts if text in self._recent}
        if missing := [text for text in texts if text not in vectors]:
            vectors |= {text: v for text, v in self._disk.get(missing).items() if _is_unit(v)}
        missing = sorted((text for text in missing if text not in vectors), key=len)
        for start in range(0, len(missing), _TEXTS_PER_SAVE):
            computed = self._network.embed(missing[start : start + _TEXTS_PER_SAVE])
            self._disk.put(computed)
            vectors |= computed
        self._recent.update(vectors)
        while len(self._recent) > _TEXTS_IN_MEMORY:
            self._recent.popitem(last=False)
        return vectors


def erase_vectors() -> None:
    """Delete this machine's vectors. They say much of their texts, and not whose those are."""
    for path in cache_folder().glob("embeddings-*.sqlite*"):
        with explaining(path):
            path.unlink(missing_ok=True)


def load_minilm() -> MiniLMEncoder:
    """The process's one encoder. Raises DownloadError if the model cannot be had."""
    return _encoder(cache_folder())


@lru_cache(maxsize=1)
def _encoder(folder: Path) -> MiniLMEncoder:
    return MiniLMEncoder(_network(), VectorCache(folder / MODEL.cache_name))


@cache
def _network() -> Network:
    tokenizer_file, model_file = MODEL.fetch("tokenizer.json"), MODEL.fetch("onnx/model.onnx")
    with MODEL.loading(tokenizer_file):
        return Network(tokenizer_file, model_file)


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _is_unit(vector: bytes) -> bool:
    if len(vector) != 2 * DIMENSIONS:
        return False
    return bool(abs(np.linalg.norm(np.frombuffer(vector, dtype="<i2")) / _SCALE - 1) < 0.005)
