"""Files of a model on Hugging Face. A model that was seen before needs no network."""

import os
import re
from pathlib import Path, PurePosixPath

from wattrun.errors import InputError, WattrunError
from wattrun.store.location import Location

_ADDRESS = re.compile(r"hf://(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?(?P<path>/.*)?")


class HubRepo:
    def __init__(self, uri: str) -> None:
        address = _ADDRESS.fullmatch(uri)
        if not address or ".." in uri:
            raise InputError(f"{uri} is not a Hugging Face address. Write hf://OWNER/REPO/PATH.")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self.path = PurePosixPath((address["path"] or "").strip("/"))
        self._uri, self._repo, self._revision = uri, address["repo"], address["revision"]
        self._commit: str | None = None

    def find(self, path: PurePosixPath) -> Location | None:
        """The first file that is found fixes the commit, so that a model's files always belong together."""
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self._repo, str(path), revision=self._commit or self._revision)
        if found is None and not (self._commit and self._mark(path).exists()):
            found = self._download(path)
        if not isinstance(found, str):
            return None
        self._commit = self._commit or Path(found).parents[len(path.parts) - 1].name
        return Location(found)

    def _download(self, path: PurePosixPath) -> str | None:
        from huggingface_hub import errors, hf_hub_download, is_offline_mode

        if is_offline_mode():
            return None
        try:
            return hf_hub_download(self._repo, str(path), revision=self._commit or self._revision)
        except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError) as error:
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
            if status in (401, 403) or isinstance(error, errors.HFValidationError):
                advice = "Check the name; a private or gated model needs HF_TOKEN."
                raise InputError(f"There is no model at {self._uri} that you may read. {advice}") from None
            if status != 404:
                reason = " ".join(str(cause or error).split())
                raise WattrunError(f"{path} of {self._uri} could not be downloaded: {reason}") from None
        if self._commit:
            self._mark(path).touch()
        return None

    def _mark(self, path: PurePosixPath) -> Path:
        """Remembers that a file is absent. The hub's own cache does not when a mirror answers."""
        from huggingface_hub import cached_assets_path

        return cached_assets_path("wattrun", self._repo, f"absent-{self._commit}") / "--".join(path.parts)
