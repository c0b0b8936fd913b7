"""Files of a model on Hugging Face, all from one commit."""

import logging
import os
import re
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import quote

from wattrun.errors import InputError, WattrunError
from wattrun.store.location import Location
from wattrun.store.records.base import Record

REPO_NAME = r"\w[\w.-]*/\w[\w.-]*"
TIMEOUT_SECONDS = 10

_ADDRESS = re.compile(rf"hf://(?P<repo>{REPO_NAME})(?:@(?P<revision>[^/]+))?(?P<path>/.*)?")

log = logging.getLogger(__name__)


class Listing(Record):
    """What the hub said of a revision."""

    commit: str
    files: list[str] | None = None
    """None if only the hub client's cache knows the revision."""


class HubRepo:
    """Asks the hub where the revision stands. If it cannot be reached, its last answer holds."""

    def __init__(self, uri: str) -> None:
        address = _ADDRESS.fullmatch(uri)
        if not address or ".." in uri:
            raise InputError(f"{uri} is not a Hugging Face address. Write hf://OWNER/REPO or hf://OWNER/REPO/PATH.")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self.uri, self.name, self.path = uri, address["repo"], PurePosixPath((address["path"] or "").strip("/"))
        listing = self._list(address["revision"] or "main")
        self.commit, self._files = listing.commit, listing.files

    def find(self, path: PurePosixPath) -> Location | None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(self.name, str(path), revision=self.commit), str):
            return Location(cached)
        if str(path) not in (self._files or ()):
            return None
        try:
            return Location(hf_hub_download(self.name, str(path), revision=self.commit))
        except Exception as error:
            raise self._failure(error, f"{path} of {self.uri} could not be downloaded") from None

    def _list(self, revision: str) -> Listing:
        from huggingface_hub import HfApi, constants, errors

        memory = Location(constants.HF_ASSETS_CACHE) / f"wattrun/{self.name}/{quote(revision, safe='')}.json"
        if (last := memory.find(Listing)) and last.commit == revision:
            return last
        try:
            info = HfApi().model_info(self.name, revision=revision, timeout=TIMEOUT_SECONDS)
        except Exception as error:
            failure = self._failure(error, f"{self.uri} is not cached, and Hugging Face cannot be reached")
            with suppress(errors.RevisionResolutionError, errors.HFValidationError):
                last = last or Listing(commit=_cached_commit(self.name, revision))
            if isinstance(failure, InputError) or not last:
                raise failure from None
            log.warning("Hugging Face cannot be reached, so %s is taken from the cache, at %s.", self.uri, last.commit)
            return last
        listing = Listing(commit=str(info.sha), files=[file.rfilename for file in info.siblings or []])
        with suppress(OSError):  # A container's cache is often read-only.
            memory.write(listing)
        return listing

    def _failure(self, error: BaseException, what: str) -> WattrunError:
        from huggingface_hub import errors

        cause = (error.__cause__ or error) if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(cause, errors.HFValidationError):
            advice = "Check the name and revision; a private or gated model needs HF_TOKEN."
            return InputError(f"There is no model at {self.uri} that you may read. {advice}")
        return WattrunError(f"{what}: {' '.join(str(cause).split())}")


def _cached_commit(name: str, revision: str) -> str:
    from huggingface_hub import HfApi

    return HfApi().resolve_revision(name, revision=revision, local_files_only=True).resolved
