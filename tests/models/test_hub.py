"""The real hub client, against a hub on loopback."""

import hashlib
import json
import re
import shutil
from http.server import BaseHTTPRequestHandler

import pytest
from huggingface_hub import constants

from tests.support.loopback import LoopbackServer
from tests.support.models import text_model, write_json
from wattrun.errors import InputError, WattrunError
from wattrun.inference.tasks import text_classification, text_embedding
from wattrun.models.files import fetch_model
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

FIRST, SECOND = "a" * 40, "b" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves `server.root / OWNER/REPO/COMMIT`. The last commit by name is the head."""

    def do_GET(self):
        self.server.requests += 1
        pattern = r"(?:/api/models)?/(\w+/\w+)(?:/(?:revision|resolve)/(\w+))?/?([^?]*)"
        name, revision, path = re.match(pattern, self.path).groups()
        commits = sorted((self.server.root / name).glob("*" if revision in (None, "main") else revision))
        if self.server.down or not commits:
            return self.send_error(503 if self.server.down else 401)
        folder = commits[-1]
        files = [{"rfilename": str(file.relative_to(folder))} for file in folder.rglob("*") if file.is_file()]
        listing = json.dumps({"id": name, "sha": folder.name, "siblings": files}).encode()
        body = (folder / path).read_bytes() if path else listing
        self.send_response(200)
        self.send_header("X-Repo-Commit", folder.name)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with LoopbackServer(Hub) as server:
        server.root, server.down, server.requests = tmp_path / "hub", False, 0
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server


def fetch(uri, task=text_embedding, **settings):
    return fetch_model(ModelSpec(uri=str(uri), **settings), task.TASK.model_files, Location)


def test_a_new_revision_is_seen_and_the_last_one_serves_while_the_hub_is_down(hub):
    text_model(hub.root / "acme/tiny" / FIRST / "onnx")
    first = fetch("hf://acme/tiny")
    text_model(hub.root / "acme/tiny" / SECOND / "onnx", known=9)
    second = fetch("hf://acme/tiny")
    assert (first.revision, second.revision) == (FIRST, SECOND)
    assert first.hash != second.hash
    assert fetch(f"hf://acme/tiny@{FIRST}/onnx/model.onnx").hash == first.hash
    hub.down = True
    assert fetch("hf://acme/tiny") == second
    hub.requests = 0
    assert (fetch(f"hf://acme/tiny@{FIRST}").hash, hub.requests) == (first.hash, 0)


def test_a_model_that_another_tool_cached_runs_offline(hub, tmp_path, monkeypatch):
    model = text_model(tmp_path / "cache/models--acme--tiny/snapshots" / FIRST)
    Location(str(tmp_path / "cache/models--acme--tiny/refs/main")).write_bytes(FIRST.encode())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    found = fetch("hf://acme/tiny")
    assert (found.hash, found.revision, hub.requests) == (fetch(model).hash, FIRST, 0)


def test_a_wrong_name_is_bad_input_and_an_outage_is_worth_another_try(hub):
    with pytest.raises(InputError, match="no model at hf://acme/absent that you may read"):
        fetch("hf://acme/absent")
    hub.down = True
    with pytest.raises(WattrunError, match="not cached, and Hugging Face cannot be reached") as raised:
        fetch("hf://acme/absent")
    assert not isinstance(raised.value, InputError)


def test_an_embedding_export_takes_only_the_configs_that_it_lacks_from_its_source(hub, tmp_path):
    source = text_model(hub.root / "acme/source" / FIRST).parent
    write_json(source / "sentence_bert_config.json", {"max_seq_length": 6})
    write_json(source / "1_Pooling/config.json", {"pooling_mode": "cls"})
    model = text_model(tmp_path / "m")
    write_json(tmp_path / "m/config.json", {"_name_or_path": "acme/source"})
    found = fetch(model)
    assert found.source == f"acme/source@{FIRST}"
    assert json.loads(found.files["sentence_bert_config.json"].read_bytes()) == {"max_seq_length": 6}
    assert found.files["1_Pooling/config.json"].uri == str(tmp_path / "m/1_Pooling/config.json")
    assert fetch(model, text_classification).source is None

    shutil.rmtree(tmp_path / "assets")
    hub.down = True
    with pytest.raises(WattrunError, match=r"set model\.max_length and model\.pooling"):
        fetch(model)
    assert fetch(model, max_length=8).source is None
