import functools
import hashlib
import json
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import pytest
from huggingface_hub import constants, file_download

from gistbench import official
from gistbench.data import Dataset
from gistbench.download import download_dataset, load_mock_dataset, open_dataset
from gistbench.errors import DownloadError
from gistbench.files import cache_folder
from gistbench.schema import DATASET_CONFIGS
from gistbench.tests.data.hub import Hub
from gistbench.tests.data.logs import ROWS, clean_digest, csv_text, save

COMMIT, LATER = "ab" * 20, "cd" * 20
CATEGORIES = b"category_id,category_name\n1,Jazz\n"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in hub, which the real libraries call, with empty caches under a hidden folder."""
    with Hub() as standin:
        template = standin.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", standin.url)
        for module in (constants, file_download):  # older versions keep a copy in the second
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / ".cache" / "hub"))
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".cache" / "datasets")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield standin


def log_of(user):
    row = {"user_id": user, "object_id": 5, "object_text": "#a"}
    return {"train.jsonl": json.dumps(row | {"interaction_type": "implicit_positive"})}


def test_the_official_split_is_marked_and_records_its_revision(hub, cli):
    hub.publish("facebook/gistbench", "main", COMMIT, log_of(26))
    dataset = Dataset.from_frame(download_dataset(cache_dir="kept"), "synthetic")
    assert list(Path("kept").rglob("*.arrow"))
    assert (dataset.official, dataset.revision, dataset.user_ids) == (True, COMMIT, ["26"])
    assert dataset.config == DATASET_CONFIGS["synthetic"]
    assert f"(revision {COMMIT}) is ready: 1 engagement" in cli("download").stdout


def test_a_csv_on_the_hub_keeps_its_ids(hub):
    hub.publish("team/synthetic", "v2", COMMIT, {"train.csv": csv_text(), "test.csv": csv_text()})
    dataset = open_dataset("hf:team/synthetic@v2")
    assert (dataset.digest, dataset.official) == (clean_digest(), False)


def test_a_csv_on_the_hub_whose_ids_turn_to_text_after_the_first_chunk(hub):
    rows = [[user, "1", "a", "implicit_positive", ""] for user in [*["007"] * 10_001, "ann"]]
    hub.publish("team/log", "main", COMMIT, {"train.csv": csv_text(rows)})
    dataset = open_dataset("hf:team/log")
    assert (dataset.user_ids, dataset.engagement_count) == (["007", "ann"], 10_002)


def test_a_split_other_than_train(hub, cli):
    ann, bo = log_of("ann")["train.jsonl"], log_of("bo")["train.jsonl"]
    hub.publish("team/one", "main", COMMIT, {"test.csv": csv_text()})
    assert open_dataset("hf:team/one").digest == clean_digest()
    hub.publish("team/two", "main", COMMIT, {"validation.jsonl": ann, "test.jsonl": bo})
    for name in ("hf:team/two", "hf:team/two:train"):
        message = cli("inspect", name, exit_code=2).stderr
        assert "the splits validation, test. Name one, as in hf:team/two:validation" in message
    dataset = open_dataset(f"hf:team/two:test@{COMMIT}")
    assert (dataset.name, dataset.source, dataset.user_ids) == ("two-test", "team/two:test", ["bo"])


def test_one_of_several_configurations(hub, cli):
    card = """---
configs:
- {config_name: books, data_files: books.csv}
- {config_name: films, data_files: [{split: full, path: films.csv}]}
---
"""
    files = {"README.md": card, "books.csv": csv_text(ROWS[:2]), "films.csv": csv_text()}
    hub.publish("team/log", "main", COMMIT, files)
    for name in ("hf:team/log", "hf:team/log/songs"):
        message = cli("inspect", name, exit_code=2).stderr
        assert "configurations books, films. Name one, as in hf:team/log/books" in message
    assert open_dataset("hf:team/log/books").engagement_count == 2
    assert open_dataset("hf:team/log/films:full").digest == clean_digest()
    files["README.md"] = card.replace("films, data", "films, default: true, data")
    hub.publish("team/log", "main", LATER, files)
    assert open_dataset("hf:team/log").digest == clean_digest()


def test_broken_json_on_the_hub_is_one_message(hub):
    hub.publish("team/log", "main", COMMIT, {"train.jsonl": '{"user_id": "a"}\n{"user_id'})
    with pytest.raises(DownloadError, match="Cannot fetch team/log"):
        open_dataset("hf:team/log")


@pytest.mark.parametrize(
    ("name", "revision"), [("synthetic", "main"), ("hf:facebook/gistbench@v1", "v1")]
)
def test_a_revision_that_has_moved_is_warned_of(hub, cli, name, revision):
    hub.publish("facebook/gistbench", revision, COMMIT, log_of("ann"))
    assert "Warning" not in cli("download", "-d", name).stderr + cli("download", "-d", name).stderr
    hub.publish("facebook/gistbench", revision, LATER, log_of("bo"))
    warning = f"was revision {COMMIT} when last fetched, and is now {LATER}"
    assert warning in cli("download", "-d", name).stderr


def test_without_the_hub_no_other_revision_is_taken(hub, monkeypatch):
    hub.publish("x/y", "v1", COMMIT, log_of(COMMIT))
    hub.publish("x/y", "v2", LATER, log_of(LATER))
    open_dataset("hf:x/y@v1")
    open_dataset("hf:x/y@v2")
    hub.stop()
    for revision, commit in (("v1", COMMIT), ("v2", LATER), (COMMIT, COMMIT)):
        dataset = open_dataset(f"hf:x/y@{revision}")
        assert (dataset.revision, dataset.user_ids) == (commit, [commit])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)  # spares the wait for retries
    shutil.rmtree(f".cache/hub/datasets--x--y/snapshots/{COMMIT}")
    for name in ("hf:x/y@v1", "hf:x/y@v3", "hf:x/y", f"hf:x/y@{COMMIT}"):
        with pytest.raises(DownloadError, match="Cannot fetch x/y"):
            open_dataset(name)


def test_a_hub_failure_is_one_message(hub, cli):
    assert "Cannot fetch facebook/gistbench" in cli("download", exit_code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "logs.csv"], "Did you mean 'log.csv'?"),
        (["inspect", "synthetc"], "Did you mean 'synthetic'?"),
        (["inspect", "data/synthetic.csv"], "no file or dataset"),
        (["inspect", ""], "no file or dataset"),
        (["inspect", "hf:name"], "not of the form hf:owner/name"),
        (["inspect", "synthetic", "--column", "user_id=x"], "do not apply"),
        (["download", "-d", "mind"], "gistbench convert mind FOLDER"),
        (["download", "-d", "log.csv"], "no dataset 'log.csv' to download"),
    ],
)
def test_a_wrong_name_never_loads_another_dataset(hub, cli, arguments, message):
    save(csv_text())
    assert message in cli(*arguments, exit_code=2).stderr
    assert hub.asked == []


def test_the_mock_is_three_users_of_videos():
    dataset = Dataset.from_frame(load_mock_dataset(), "mock")
    assert (len(dataset.user_ids), dataset.config.object_name) == (3, "video")


def test_datasets_says_where_to_get_each(cli):
    listed = {one["name"]: one for one in json.loads(cli("datasets", "--json").stdout)["datasets"]}
    text = cli("datasets").stdout
    assert listed.keys() == {*DATASET_CONFIGS, "demo", "mock"}
    for name in DATASET_CONFIGS:
        assert listed[name]["url"].startswith("https://")
        assert listed[name]["url"] in text


@pytest.fixture
def site(monkeypatch):
    """A local stand-in for the official files' host, which serves the folder `site`."""
    save(CATEGORIES, "site/categories.csv")
    monkeypatch.setitem(
        official.CHECKSUMS, "categories.csv", hashlib.sha256(CATEGORIES).hexdigest()
    )
    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path("site").resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("GISTBENCH_OFFICIAL_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield Path("site/categories.csv")
        server.shutdown()


def test_an_official_file_is_fetched_once_and_again_if_damaged(site):
    path = official.official_file("categories.csv")
    path.write_bytes(b"damaged")
    assert official.official_file("categories.csv").read_bytes() == CATEGORIES
    site.unlink()
    assert official.official_file("categories.csv") == path


def test_a_wrong_checksum_keeps_nothing(site):
    site.write_bytes(b"<html>Sign in</html>")
    with pytest.raises(DownloadError, match="wrong checksum"):
        official.official_file("categories.csv")
    assert list(cache_folder().iterdir()) == []


def test_a_failed_fetch_says_where_to_put_the_file(site):
    with pytest.raises(DownloadError) as error:
        official.official_file("oracle_synthetic.json")
    assert "http://127.0.0.1:" in str(error.value)
    assert f"put it at {cache_folder() / 'oracle_synthetic.json'}" in str(error.value)
