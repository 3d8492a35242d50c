"""The model's download, and the cache of its vectors."""

import os
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from gistbench.embeddings import minilm as module
from gistbench.embeddings.minilm import VectorCache

TEXTS = ["a dog", "a cat", "a puppy in the park", "tax law", "stock prices fell on Monday"]
LOAD = "from gistbench.judges.embedded import minilm_judge; minilm_judge()"


class CountingNetwork:
    """Gives each text the unit vector of its length."""

    def __init__(self):
        self.asked = []

    def embed(self, texts):
        self.asked += texts
        return {t: (2048 * np.eye(384)[len(t)]).astype("<i2").tobytes() for t in texts}


def embedded_anew(path):
    """Encode TEXTS as a new process would, and return those that had to be computed."""
    network = CountingNetwork()
    vectors = module.MiniLMEncoder(network, VectorCache(path)).encode(TEXTS)
    assert vectors.argmax(axis=1).tolist() == [len(text) for text in TEXTS]
    return sorted(network.asked)


def load_without_a_hub(**environment):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        return subprocess.run(
            [sys.executable, "-c", LOAD],
            env={**os.environ, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", **environment},
            capture_output=True,
            text=True,
            timeout=60,
        )


def test_a_text_is_embedded_once(tmp_path):
    assert embedded_anew(tmp_path / "new" / "v.sqlite") == sorted(TEXTS)
    assert embedded_anew(tmp_path / "new" / "v.sqlite") == []


def test_a_damaged_file_is_named_and_fails_nothing(tmp_path, caplog):
    (tmp_path / "v.sqlite").write_bytes(b"not a database" * 100)
    assert embedded_anew(tmp_path / "v.sqlite") == sorted(TEXTS)
    assert "v.sqlite (file is not a database)" in caplog.text


@pytest.mark.parametrize("vector", [b"short", bytes(768), "text", None])
def test_a_damaged_vector_is_computed_again(tmp_path, vector):
    embedded_anew(tmp_path / "v.sqlite")
    with closing(sqlite3.connect(tmp_path / "v.sqlite")) as connection, connection:
        connection.execute("UPDATE vectors SET vector = ?", (vector,))
    assert embedded_anew(tmp_path / "v.sqlite") == sorted(TEXTS)


def test_an_unwritable_cache_warns_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert embedded_anew(tmp_path / "file" / "v.sqlite") == sorted(TEXTS)
    assert caplog.text.count("GISTBENCH_CACHE") == 1


def test_writers_share_a_file(tmp_path):
    def write(writer):
        for n in range(20):
            VectorCache(tmp_path / "v.sqlite").put({f"{writer} {n}": bytes([n])})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    expected = {f"{writer} {n}": bytes([n]) for writer in "abc" for n in range(20)}
    assert VectorCache(tmp_path / "v.sqlite").get(expected) == expected


def test_memory_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_TEXTS_IN_MEMORY", 2)
    (tmp_path / "file").touch()
    network = CountingNetwork()
    encoder = module.MiniLMEncoder(network, VectorCache(tmp_path / "file" / "v.sqlite"))
    encoder.encode(TEXTS)
    encoder.encode(TEXTS)
    assert len(network.asked) == 5 + 3


def test_a_failed_download_names_the_other_judge(tmp_path):
    ended = load_without_a_hub(HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")  # no retries
    message = ended.stderr.splitlines()[-1]
    assert "DownloadError" in message
    assert "--judge builtin:lexical" in message


@pytest.mark.minilm
def test_a_downloaded_model_needs_no_network(minilm):
    assert load_without_a_hub().returncode == 0


@pytest.mark.minilm
def test_telemetry_is_off_before_onnxruntime_is_imported(minilm):
    script = f"""
import os, sys

def report(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])

sys.addaudithook(report)
{LOAD}
"""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "true"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1"]


@pytest.mark.minilm
def test_telemetry_events_are_off_before_a_session_starts(minilm, monkeypatch):
    calls = []
    runtime = SimpleNamespace(
        disable_telemetry_events=lambda: calls.append("disable"),
        SessionOptions=Mock(),
        InferenceSession=lambda *args, **kwargs: calls.append("session"),
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    module.Network(module.MODEL.fetch("tokenizer.json"), module.MODEL.fetch("onnx/model.onnx"))
    assert calls == ["disable", "session"]


@pytest.mark.minilm
def test_a_vector_does_not_depend_on_its_batch(minilm):
    network = module._network()
    assert network.embed(TEXTS) == {text: network.embed([text])[text] for text in TEXTS}


@pytest.mark.minilm
def test_similarities_are_cosines_whatever_the_shape(minilm):
    together = minilm.similarities(TEXTS, TEXTS)
    assert together.diagonal() == pytest.approx(1, abs=0.002)
    assert together[2].argsort()[-2] == 0
    assert together.tolist() == [
        [minilm.similarities([a], [b]).item() for b in TEXTS] for a in TEXTS
    ]
