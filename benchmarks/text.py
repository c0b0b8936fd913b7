"""MiniLM embeddings through `wattrun run`, beside fastembed and a plain loop."""

import ast
import json
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from fastembed import TextEmbedding
from tokenizers import Tokenizer
from wattrun.inference.precision.convert import to_int8

from benchmarks.harness import MINILM, compare, finish_wattrun, race, start_wattrun
from wattrun.compute.cores import usable_cores
from wattrun.inference.tasks.text_embedding import TASK
from wattrun.models.files import fetch_model
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

MAX_LENGTH = 256
SHORT_ROWS, MIXED_ROWS, LOOP_ROWS = 4096, 2048, 512


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, texts in corpora().items():
            contest(Path(scratch) / name, name, texts)


def corpora() -> dict[str, list[str]]:
    """First lines and whole paragraphs of the docstrings of installed libraries, shuffled, with no text twice."""
    docstrings = set()
    for library in ("numpy", "pandas", "pyarrow", "pydantic"):
        for path in Path(find_spec(library).origin).parent.rglob("*.py"):
            if "tests" not in path.parts:
                nodes = ast.walk(ast.parse(path.read_bytes()))
                docstrings |= {ast.get_docstring(n) for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    docstrings = {text for text in docstrings if text}
    lines = sorted({text.splitlines()[0] for text in docstrings})
    paragraphs = sorted({part for text in docstrings for part in text.split("\n\n") if part.strip()})
    draw = random.Random(0).sample
    return {"short": draw(lines, SHORT_ROWS), "mixed": draw(paragraphs, MIXED_ROWS)}


def contest(folder: Path, name: str, texts: list[str]) -> None:
    exact, converted = folder / "fp32", folder / "int8"
    for file, place in fetch_model(ModelSpec(uri=MINILM), TASK.model_files, Location).files.items():
        Location(str(exact / file)).copy_from(place)
    config = json.loads((exact / "tokenizer_config.json").read_text()) | {"model_max_length": MAX_LENGTH}
    (exact / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_file(str(exact / "tokenizer.json"))
    tokenizer.enable_truncation(MAX_LENGTH)
    tokenizer.enable_padding()
    shutil.copytree(exact, converted)
    calibration = [tokens(tokenizer, [text]) for text in texts[:128]]
    (converted / "model.onnx").write_bytes(to_int8(exact / "model.onnx", calibration, usable_cores(), signed=False))
    pq.write_table(pa.table({"text": texts}), folder / "texts.parquet")

    vectors: dict[str, np.ndarray] = {}

    def ours(precision: str) -> float:
        model, data = {"uri": MINILM, "max_length": MAX_LENGTH}, {"uri": str(folder / "texts.parquet")}
        trial = finish_wattrun(start_wattrun(folder, model=model, data=data, inference={"precision": precision}))
        column = pq.read_table(trial["output_uri"])["embedding"].to_numpy()
        vectors[f"wattrun {precision}, ran in {trial['precision']}"] = np.stack(column)
        return trial["rows_per_second"]

    def timed(label: str, embed: Callable[[Sequence[str]], np.ndarray], rows: int = len(texts)) -> float:
        embed(texts[:16])
        started = time.perf_counter()
        vectors[label] = embed(texts[:rows])
        return rows / (time.perf_counter() - started)

    print(
        f"{name}: {len(texts):,} texts, {tokens(tokenizer, texts)['attention_mask'].sum() / len(texts):.0f} tokens each"
    )
    tuned, given, loop = "fastembed tuned", "fastembed tuned, given wattrun's int8 file", "batches of 32 in order"
    entrants = {
        "wattrun fp32": partial(ours, "fp32"),
        tuned: partial(timed, tuned, tuned_fastembed(exact)),
        "wattrun auto": partial(ours, "auto"),
        given: partial(timed, given, tuned_fastembed(converted)),
        loop: partial(timed, loop, plain_loop(exact, tokenizer), LOOP_ROWS),
    }
    rates = race(entrants, "rows/s")
    for precision, peer in [("fp32", tuned), ("fp32", loop), ("auto", tuned), ("auto", given)]:
        compare(rates, f"wattrun {precision}", peer)
    for label, found in vectors.items():
        print(f"  worst cosine to {tuned}: {(found * vectors[tuned][: len(found)]).sum(axis=1).min():.6f}  {label}")


def tuned_fastembed(folder: Path) -> Callable[[Sequence[str]], np.ndarray]:
    """Its quickest settings on a CPU: a single-thread session with small batches, called from a thread a core."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, specific_model_path=str(folder), threads=1, max_batch_tokens=512)

    def embed(texts: Sequence[str]) -> np.ndarray:
        size = -(-len(texts) // usable_cores())
        shares = [texts[start : start + size] for start in range(0, len(texts), size)]
        with ThreadPoolExecutor(len(shares)) as pool:
            return np.concatenate(list(pool.map(lambda share: list(model.embed(share)), shares)))

    return embed


def plain_loop(folder: Path, tokenizer: Tokenizer) -> Callable[[Sequence[str]], np.ndarray]:
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def embed(texts: Sequence[str]) -> np.ndarray:
        sums = []
        for start in range(0, len(texts), 32):
            feeds = tokens(tokenizer, texts[start : start + 32])
            sums += list((session.run(None, feeds)[0] * feeds["attention_mask"][..., None].astype("f4")).sum(axis=1))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return embed


def tokens(tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, np.ndarray]:
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
