"""Finding input files, cutting them into shards, and reading those back."""

from typing import TYPE_CHECKING

from wattrun._lazy import lazy_exports

if TYPE_CHECKING:
    from wattrun.data.finding import find_sources
    from wattrun.data.sharding import cut_shards, sample_shards

__all__ = ["cut_shards", "find_sources", "sample_shards"]
__getattr__ = lazy_exports(__name__, {"cut_shards": "sharding", "find_sources": "finding", "sample_shards": "sharding"})
