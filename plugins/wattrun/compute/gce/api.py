"""Calls through Google's Compute Engine client: paced, retried, paged, and plain data in and out."""

import gc
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import tenacity

from wattrun.compute.gce.problems import Json, Problem, RefusedError, last_part, problems_of
from wattrun.errors import FatalError, InputError, WattrunError
from wattrun.store.location import Credentials

CALLS_PER_SECOND = 50
"""For the whole process. Past this, polls slow down instead of using up the project's rate quota."""
CALL_SECONDS = 30
RETRY_SECONDS = 20
RATE_LIMIT_SECONDS = 75
"""Rate quotas refill on the minute."""
OPERATION_SECONDS = 120


class UnreachableError(WattrunError):
    """No answer came, so the call may or may not have taken effect."""


@dataclass(frozen=True)
class Api:
    """Methods are named as in the client, such as `InstanceTemplates.get`."""

    project: str
    credentials: Credentials | None
    retries: bool = True

    @property
    def once(self) -> Api:
        """For calls whose answer is not worth waiting for."""
        return replace(self, retries=False)

    def get(self, method: str, **request: Any) -> Json:
        # A group that is not ready to be deleted may stay so for minutes, and whoever deletes it asks again anyway.
        until_ready = "request_id" in request and method != "InstanceGroupManagers.delete_unary"
        patiently = tenacity.Retrying(
            retry=lambda state: self.retries and _deserves_another_try(state, until_ready),
            wait=tenacity.wait_exponential_jitter(initial=0.25, max=8, jitter=0.25),
        )
        return patiently(self._call, method, {"project": self.project, **request})

    def find(self, method: str, **request: Any) -> Json | None:
        try:
            return self.get(method, **request)
        except RefusedError as refusal:
            if refusal.problem.is_a("notFound"):
                return None
            raise

    def items(self, method: str, key: str = "items", **request: Any) -> Iterator[Json]:
        page = self.get(method, **request)
        yield from page.get(key, [])
        while token := page.get("nextPageToken"):
            page = self.get(method, **request, page_token=token)
            yield from page.get(key, [])

    def start(self, method: str, **request: Any) -> Json:
        """Begin a change and return its operation. Retries share a request id, so it takes effect once."""
        # The client's own operation wrapper ignores a custom endpoint and hides some failures.
        return self.get(f"{method}_unary", request_id=str(uuid.uuid4()), **request)

    def change(self, method: str, **request: Any) -> None:
        """Make a change whose operation takes a second or two, and raise if it fails."""
        operation, pause, give_up = self.start(method, **request), 0.05, time.monotonic() + OPERATION_SECONDS
        while operation["status"] != "DONE":
            if time.monotonic() > give_up:
                raise UnreachableError(f"Operation {operation['name']} ({method}) has not finished. Try again.")
            time.sleep(pause)
            pause = min(2 * pause, 1)
            zone = {"zone": last_part(operation["zone"])} if "zone" in operation else {}
            scope = "ZoneOperations" if zone else "GlobalOperations"
            operation = self.get(f"{scope}.get", operation=operation["name"], **zone)
        if problems := problems_of(operation):
            raise RefusedError(f"{method} in {self.project}", problems[0])

    def _call(self, method: str, request: Json) -> Json:
        service, _, verb = method.partition(".")
        with _connecting:
            library = _library()
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.protobuf.json_format import MessageToDict
        from requests import RequestException

        for name in [name for name in request if name.endswith("_resource")]:
            kind = getattr(library, name.removesuffix("_resource").title().replace("_", ""))
            request = {**request, name: kind.from_json(json.dumps(request[name]))}
        action = f"{method.removesuffix('_unary')} in {request['project']}"
        try:
            with _connecting:
                client = _client(service, self.credentials, custom_endpoint())
            _pace.wait()
            reply = getattr(client, verb)(request=request, retry=None, timeout=CALL_SECONDS)
        except GoogleAPICallError as error:
            problem = _problem_in(error)
            if (error.code or 500) >= 500 and "EXHAUSTED" not in problem.code:
                raise UnreachableError(f"Compute Engine failed to answer {action}. {problem}") from None
            raise RefusedError(action, problem) from None
        except (RequestException, TransportError) as error:
            raise UnreachableError(f"Compute Engine could not be reached for {action}: {error}") from None
        except GoogleAuthError as error:
            raise (UnreachableError if error.retryable else FatalError)(
                f"There are no usable Google credentials for {action}: {error}\n"
                "Check the Airflow connection, or run `gcloud auth application-default login`."
            ) from None
        message = next(reply.pages) if hasattr(type(reply), "pages") else reply
        return dict(MessageToDict(type(message).pb(message)))


def custom_endpoint() -> str:
    return os.environ.get("WATTRUN_COMPUTE_ENDPOINT", "").rstrip("/")


class _Pace:
    """Spaces calls evenly, once a second's worth has been spent at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next = 0.0

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = self._next = max(self._next, now - 1) + 1 / CALLS_PER_SECOND
        time.sleep(max(0, turn - now))


_pace = _Pace()
_connecting = threading.Lock()


@lru_cache(maxsize=1)
def _library() -> Any:
    # The client is so large that one garbage collection over it holds up a triggerer's event loop for 200 ms.
    collecting = gc.isenabled()
    gc.disable()
    try:
        from google.cloud import compute_v1
    except ImportError:
        raise InputError("Compute Engine needs wattrun's gce extra, which is not installed.") from None
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
    return compute_v1


@lru_cache(maxsize=256)
def _client(service: str, credentials: Credentials | None, endpoint: str) -> Any:
    options = {"api_endpoint": endpoint} if endpoint else None
    return getattr(_library(), f"{service}Client")(credentials=identity(credentials, endpoint), client_options=options)


@lru_cache(maxsize=32)
def identity(credentials: Credentials | None, endpoint: str) -> Any:
    import google.auth.credentials

    if endpoint.lower().startswith("http://"):
        return google.auth.credentials.AnonymousCredentials()
    if credentials:
        return credentials()
    return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]


def _problem_in(error: Any) -> Problem:
    if error.errors:
        return Problem(error.errors[0].get("reason", f"HTTP_{error.code}"), error.errors[0].get("message", ""))
    return Problem({404: "notFound", 429: "rateLimitExceeded"}.get(error.code, f"HTTP_{error.code}"), error.message)


def _deserves_another_try(state: tenacity.RetryCallState, until_ready: bool) -> bool:
    error = state.outcome.exception() if state.outcome else None
    problem = error.problem if isinstance(error, RefusedError) else Problem("", "")
    # Rate limiting is a 403 and a lack of quota can be a 429, so the status says nothing.
    if problem.is_a("rateLimitExceeded", "userRateLimitExceeded"):
        limit = RATE_LIMIT_SECONDS
    elif isinstance(error, UnreachableError) or (until_ready and problem.is_a("resourceNotReady")):
        limit = RETRY_SECONDS
    else:
        return False
    # One call that timed out can outlast the limit by itself, and still gets a second try.
    return state.attempt_number == 1 or (state.seconds_since_start or 0) < limit
