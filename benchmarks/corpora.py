"""Texts and photos for the benchmarks, drawn from the libraries that are installed beside wattrun. None comes twice."""

import ast
import json
import random
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

LIBRARIES = ("numpy", "pandas", "pyarrow", "pydantic", "sklearn")


def short(rows: int) -> list[str]:
    """The first lines of docstrings."""
    return _draw((text.splitlines()[0] for text in _docstrings()), rows)


def mixed(rows: int) -> list[str]:
    """Whole paragraphs of docstrings."""
    return _draw((part for text in _docstrings() for part in text.split("\n\n")), rows)


def varied(rows: int) -> list[str]:
    """Half prose, then code, numbers, and twenty other languages, each kind in a block of its own."""
    dice = random.Random(0)
    code = (part[:400] for path in _files(LIBRARIES, "*.py") for part in path.read_text().split("\n\n"))
    spellings = [str, "{:,.2f}".format, "{:.3e}".format, "${:.0f}".format, lambda value: hex(int(value))]
    numbers = (
        ", ".join(dice.choice(spellings)(10 ** dice.uniform(-2, 9)) for _ in range(dice.randint(1, 6)))
        for _ in range(rows)
    )
    locales = (path for path in _files(["airflow"], "ui/dist/i18n/locales/*/*.json") if path.parent.name != "en")
    languages = (text for path in locales for text in _strings(json.loads(path.read_bytes())))
    others = _draw(code, rows // 6) + _draw(numbers, rows // 12) + _draw(languages, rows // 4)
    return mixed(rows - len(others)) + others


def photos(folder: Path, rows: int) -> list[Path]:
    """1080p JPEGs: parts of scikit-learn's two photographs, enlarged, with a camera's grain."""
    originals = [Image.open(path).convert("RGB") for path in _files(["sklearn"], "*.jpg")]
    grain = Image.fromarray(np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8))

    def save(number: int) -> Path:
        dice, original = random.Random(number), originals[number % len(originals)]
        width = dice.uniform(0.4, 1) * original.width
        left, top = dice.uniform(0, original.width - width), dice.uniform(0, original.height - width * 9 / 16)
        part = original.resize(grain.size, Image.Resampling.BILINEAR, (left, top, left + width, top + width * 9 / 16))
        Image.blend(part, grain, 0.04).save(path := folder / f"{number:05d}.jpg", quality=88)
        return path

    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(save, range(rows)))


def _draw(texts: Iterable[str], rows: int) -> list[str]:
    return random.Random(0).sample(sorted({text for text in texts if text.strip()}), rows)


def _files(libraries: Iterable[str], pattern: str) -> list[Path]:
    folders = (Path(find_spec(library).submodule_search_locations[0]) for library in libraries)
    return sorted(path for folder in folders for path in folder.rglob(pattern) if "tests" not in path.parts)


@cache
def _docstrings() -> set[str]:
    trees = (ast.parse(path.read_bytes()) for path in _files(LIBRARIES, "*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return set(filter(None, map(ast.get_docstring, nodes)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        yield from (text for part in value.values() for text in _strings(part))
