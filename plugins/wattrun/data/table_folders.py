"""Folders that mean more than their files: Hive partitions, and the tables of Delta Lake, Iceberg and Hudi."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import to_numpy
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EXPORT = "Export its rows to plain Parquet files, and give their folder as data.uri."


def in_their_tables(found: list[Source], pattern: Location) -> list[Source]:
    """The same files with their partitions' columns, less those that a table no longer holds."""
    found = [source.but(partition=_partition(source.name)) if "=" in source.name else source for source in found]
    folders = {source.uri.rpartition("/")[0] for source in found if source.uri.endswith((".parquet", ".orc", ".avro"))}
    roots = sorted({root for folder in folders for root in _possible_roots(folder, pattern.is_local)})
    with ThreadPoolExecutor(1 if pattern.is_local else 16) as pool:
        kinds = list(pool.map(_table_format, map(pattern.at, roots)))
    for root, kind in zip(roots, kinds, strict=True):
        if kind == "Delta":
            found = _in_delta_table(found, pattern.at(root), pattern)
        elif kind:
            raise InputError(f"{root} is an {kind} table, whose files may hold deleted rows. {_EXPORT}")
    return found


def _partition(name: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return tuple((unquote(key), None if value == _NULL_PARTITION else unquote(value)) for key, value in pairs)


def _possible_roots(folder: str, is_local: bool) -> list[str]:
    parts = folder.split("/")
    return ["/".join(parts[:depth]) for depth in range(2 if is_local else 3, len(parts) + 1)]


def _table_format(folder: Location) -> str | None:
    # Folders above the data need not be readable, and asking about each partition in a bucket would be slow.
    with suppress(OSError):
        if folder.is_local or "=" not in folder.name:
            if (folder / "_delta_log").exists():
                return "Delta"
            if (folder / ".hoodie").exists():
                return "Apache Hudi"
            if any(".metadata.json" in name for name in (folder / "metadata").names()):
                return "Apache Iceberg"
    return None


def _in_delta_table(found: list[Source], table: Location, pattern: Location) -> list[Source]:
    held = {f"{table.uri}/{path}": facts for path, facts in _delta_files(table).items()}
    searched, present = f"{pattern.uri.rstrip('/')}/", {source.uri for source in found}
    for uri in (uri for uri in held if uri.startswith(searched) and uri not in present):
        raise InputError(f"The Delta table {table.uri} holds {uri}, which is missing. Restore it, or repair the table.")
    kept = [source for source in found if source.uri in held or not source.uri.startswith(f"{table.uri}/")]
    return [source.but(**held.get(source.uri, {})) for source in kept]


def _delta_files(table: Location) -> dict[str, dict[str, Any]]:
    """Each file of the latest version, with its partition and deleted rows."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    with tempfile.TemporaryDirectory(prefix="wattrun-") as scratch:
        root = Path(table.uri if table.is_local else scratch).resolve()
        if not table.is_local:
            # The library cannot be given this run's credentials, so it reads a copy of the log.
            needed = [*table.fs.find(f"{table.uri}/_delta_log"), *table.fs.glob(f"{table.uri}/**/deletion_vector_*")]
            table.fs.get(needed, [str(root / os.path.relpath(path, table.uri[len("gs://") :])) for path in needed])
        try:
            delta = DeltaTable(root)
            if delta.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
                raise InputError(f"The Delta table {table.uri} uses column mapping, which is not read. {_EXPORT}")
            actions = pa.table(delta.get_add_actions())
            has_vectors = "deletionVectors" in (delta.protocol().reader_features or [])
            vectors = pa.table(delta.deletion_vectors()) if has_vectors else None
        except (DeltaError, OSError) as error:
            raise InputError(f"The Delta table {table.uri} cannot be read: {error}") from None
    files: dict[str, dict[str, Any]] = {}
    for action in actions.select([name for name in ("path", "partition") if name in actions.column_names]).to_pylist():
        if "://" in (path := unquote(action["path"])) or path.startswith(("/", "file:")):
            raise InputError(f"The Delta table {table.uri} holds {path}, which lies outside it. {_EXPORT}")
        values = (action.get("partition") or {}).items()
        files[path] = {"partition": tuple((key, None if value is None else str(value)) for key, value in values)}
    for uri, stays in zip(*(vectors.columns if vectors else ()), strict=True):
        path = os.path.relpath(unquote(uri.as_py()).removeprefix("file://"), root)
        files[path]["deleted"] = tuple(np.flatnonzero(~to_numpy(stays.values)).tolist())
    return files
