"""Credentials go to https endpoints, and to no others."""

import ssl
from http.server import BaseHTTPRequestHandler

import pytest
import trustme
from google.oauth2.credentials import Credentials

from tests.support.compute_standin import ComputeEngine
from tests.support.groups import gce_backend, gce_spec, make_group, running_group, worker_boot
from tests.support.loopback import LoopbackServer
from tests.support.waiting import wait_until
from wattrun.compute.gce.backend import GceBackend
from wattrun.errors import FatalError


@pytest.fixture
def secured(tmp_path, monkeypatch):
    """Puts TLS in front of a server, and returns its address."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))

    def secure(server):
        server.socket = context.wrap_socket(server.socket, server_side=True)
        return server.url.replace("http:", "https:")

    return secure


def test_credentials_are_looked_up_once_and_sent_over_https(secured, monkeypatch):
    lookups = []

    def credentials():
        lookups.append(1)
        return Credentials("the-token")

    monkeypatch.setenv("WATTRUN_COMPUTE_ENDPOINT", secured(cloud := ComputeEngine()))
    with cloud:
        for _ in range(2):
            GceBackend(gce_spec(), credentials).groups()
        assert [request.authorization for request in cloud.requests] == ["Bearer the-token"] * 2
    assert lookups == [1]


def test_a_vm_fetches_its_code_with_its_own_token_and_never_prints_it(compute_engine, secured, monkeypatch, tmp_path):
    boot, asked = worker_boot(str(tmp_path), "print('at work')"), []

    class Storage(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response_only(200)
            self.send_header("Content-Length", str((tmp_path / "code.zip").stat().st_size))
            self.end_headers()
            self.wfile.write((tmp_path / "code.zip").read_bytes())

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", secured(storage := LoopbackServer(Storage)))
    with storage:
        _, (vm,) = running_group(gce_backend(), make_group(), boot.model_copy(update={"code_uri": "gs://b/a b/c.zip"}))
        wait_until(lambda: "at work" in compute_engine.serial(vm))
    assert asked == [("/download/storage/v1/b/b/o/a%20b%2Fc.zip?alt=media", f"Bearer token-of-{vm}")]
    assert "token-of" not in compute_engine.serial(vm)


def test_a_plain_http_endpoint_is_sent_no_credentials_and_none_are_looked_up(cloud):
    GceBackend(gce_spec(), lambda: pytest.fail("credentials were looked up")).groups()
    assert {request.authorization for request in cloud.requests} == {None}


def test_missing_credentials_say_how_to_get_some(monkeypatch, tmp_path):
    monkeypatch.setenv("WATTRUN_COMPUTE_ENDPOINT", "https://127.0.0.1:1")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(FatalError, match="gcloud auth application-default login"):
        gce_backend().groups()
