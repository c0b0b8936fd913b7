"""Turn a model that is published as safetensors into ONNX."""

import logging
import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from wattrun.errors import InputError, WattrunError
from wattrun.models.configs import IMAGE_FILES, parse_config
from wattrun.models.repos import Repo, content_hash
from wattrun.models.texts import BUILT_IN_STEPS, POOLING, SENTENCE_FILES, TOKENIZER_FILES, step_name
from wattrun.store.location import Location
from wattrun.store.staging import digest, stage_files

RECEIPT = "export.json"
"""Written last. It holds the difference from PyTorch, and the versions that were used."""
SCRIPT = Path(__file__).with_name("script.py")

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_STEPS_WITH_WEIGHTS = {"Dense", "LayerNorm"}
_OWN_EXPORT = "Export it yourself, and set model.uri to the ONNX file."
_CONFIGS = (*TOKENIZER_FILES, *SENTENCE_FILES, POOLING, *IMAGE_FILES)
_VOCABULARIES = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"),
)

log = logging.getLogger(__name__)


def exported(repo: Repo, exports: Location, *read_only: Location) -> Location:
    """The model's folder among the exports, which is made once for each revision or content."""
    version = digest(repo.name, repo.commit, repo.path) if repo.commit else content_hash(_published_files(repo))
    for other in read_only:
        with suppress(Exception):  # One that is out of reach costs only the export's time.
            if (other / version[:32] / RECEIPT).exists():
                return other / version[:32]
    folder = exports / version[:32]
    if not (folder / RECEIPT).exists():
        export_to(repo, folder)
    return folder


def export_to(repo: Repo, folder: Location) -> None:
    files = _published_files(repo)
    log.warning("Exporting %s to ONNX. The first export on a machine also installs PyTorch.", repo.uri)
    with tempfile.TemporaryDirectory(prefix="wattrun-") as scratch:
        source, target = Path(scratch, "source"), Path(scratch, "target")
        target.mkdir()
        # The exporter sees only these files, and none of them is a pickle or code.
        stage_files(files, Location(str(source)))
        _run_script(repo.uri, source, target, *(f"{kind}={path}" for kind, path in _steps_for_graph(repo)))
        configs = {name: files[name] for name in _CONFIGS if name in files}
        made = configs | {file.name: Location(str(file)) for file in target.iterdir()}
        for name in sorted(made, key=RECEIPT.__eq__):
            (folder / name).copy_from(made[name])


def _published_files(repo: Repo) -> dict[str, Location]:
    def found(*names: str) -> dict[str, Location]:
        return {name: place for name in names if (place := repo.find(repo.path / name))}

    weights = found(_WEIGHTS) or found(_INDEX)
    if _INDEX in weights:
        parts = set(parse_config(weights[_INDEX].read_bytes(), _INDEX).get("weight_map", {}).values())
        if odd := [name for name in parts if Path(name).name != name or not name.endswith(".safetensors")]:
            raise InputError(f"{repo.uri} keeps weights in {odd[0]}, which is not a safetensors file beside it.")
        weights |= found(*parts)
    if not weights:
        raise InputError(
            f"There is no model at {repo.uri}. Name an ONNX file, or a folder or hf://OWNER/REPO with "
            "model.onnx or model.safetensors. Pickles such as pytorch_model.bin are never opened."
        )
    of_steps = [f"{path}/{name}" for _, path in _steps_for_graph(repo) for name in ("config.json", _WEIGHTS)]
    return weights | found(*_CONFIGS, *_VOCABULARIES, *of_steps)


def _steps_for_graph(repo: Repo) -> list[tuple[str, str]]:
    """Each step after the transformer, with its folder, unless wattrun can take them all itself."""
    file = repo.find(repo.path / "modules.json")
    modules = parse_config(file.read_bytes(), "modules.json") if file else []
    steps = [(step_name(module), str(module.get("path"))) for module in modules]
    for kind, path in steps:
        if kind not in BUILT_IN_STEPS | _STEPS_WITH_WEIGHTS or not re.fullmatch(r"\w*", path):
            raise InputError(f"{repo.uri} has the step {kind} in {path!r}, which cannot be exported. {_OWN_EXPORT}")
    return steps[1:] if _STEPS_WITH_WEIGHTS & dict(steps).keys() else []


def _run_script(uri: str, *arguments: str | Path) -> None:
    """uv makes the script's environment on first use, and keeps it in its cache."""
    from uv import find_uv_bin

    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
    apart = {"PYTHONPATH": "", "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": ""}  # PyTorch is slow to compile.
    environment = os.environ | quiet | apart | {"CUDA_VISIBLE_DEVICES": ""}

    def uv(*command: str | Path) -> str | None:
        """What it said, if it failed."""
        done = subprocess.run([find_uv_bin(), "--quiet", *command], env=environment, capture_output=True, text=True)
        return (done.stderr.strip() or f"it ended with status {done.returncode}") if done.returncode else None

    if said := uv("sync", "--script", SCRIPT):
        raise WattrunError(f"PyTorch could not be installed, to export {uri}: {' '.join(said.split())[-600:]}")
    if said := uv("run", "--script", SCRIPT, *arguments):
        reason = said.splitlines()[-1].rstrip(".")
        raise InputError(f"{uri} cannot be exported: {reason}. {_OWN_EXPORT}")
