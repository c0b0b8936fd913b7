"""HTTP in front of the methods, and the metadata server that VMs read."""

import json
import re
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support.compute_standin import catalogue, discovery, rules  # noqa: F401  (catalogue adds its methods)
from tests.support.compute_standin.errors import HttpError, invalid
from tests.support.compute_standin.methods import METHODS


@dataclass(frozen=True)
class Request:
    at: float
    method: str
    """As in the REST reference, such as `instanceGroupManagers.insert`."""
    params: dict
    body: dict
    authorization: str | None

    @property
    def zone(self):
        return self.params.get("zone")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with self.server.lock:
            try:
                answer = {"vms": self._metadata, "compute": self._api}.get(url.path.split("/")[1], self._permissions)
                status, reply = 200, answer(url, body)
            except HttpError as refusal:
                status, reply = refusal.status, json.dumps(refusal.body)
            except Exception as bug:
                self.server.bugs.append(bug)
                raise
        if reply is None:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply.encode())))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_POST = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        pass

    def _api(self, url, body):
        state = self.server.state
        name, params = discovery.find_method(METHODS, self.command, url.path)
        params |= dict(parse_qsl(url.query))
        zone, request_id = params.get("zone"), params.get("requestId")
        self.server.requests.append(Request(time.time(), name, params, body, self.headers.get("Authorization")))
        discovery.check_request(name, params, body)
        if request_id and not uuid.UUID(request_id).int:
            raise invalid("requestId", request_id, "Must not be zero.")
        if script := state.take("refusal", zone, name):
            raise HttpError(*script.what)
        if zone and zone not in rules.ZONES:
            raise invalid("zone", zone, "Unknown zone.")
        reply = state.operations.get(state.by_request_id.get(request_id)) or METHODS[name](state, params, body)
        if request_id:
            state.by_request_id[request_id] = reply["name"]
        try:
            discovery.check_reply(name, reply)
        except HttpError as mismatch:
            raise AssertionError(f"the stand-in's reply to {name} breaks the schema: {mismatch}") from None
        return None if state.take("lost_reply", zone, name) else json.dumps(reply)

    def _permissions(self, url, body):
        state, name = self.server.state, f"{discovery.find_permission_test(self.command, url.path)}.testIamPermissions"
        if script := state.take("refusal", None, name):
            raise HttpError(*script.what)
        asked = body.get("permissions") or [value for key, value in parse_qsl(url.query) if key == "permissions"]
        granted = [permission for permission in asked if permission not in state.settings.denied]
        return json.dumps({"permissions": granted} if granted else {})

    def _metadata(self, url, body):
        name, key = re.fullmatch(r"/vms/([^/]+)/computeMetadata/v1/instance/(.+)", url.path).groups()
        vm = self.server.state.every_vm.get(name)
        known = {f"attributes/{key}": value for key, value in vm.group.metadata.items()} if vm else {}
        known |= {"name": name, "service-accounts/default/token": json.dumps({"access_token": f"token-of-{name}"})}
        if self.headers.get("Metadata-Flavor") != "Google" or key not in known:
            raise HttpError(404, "notFound", key)
        return known[key]
