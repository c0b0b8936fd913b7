"""Finding input files, cutting them into shards, and reading those back."""

from wattrun.data.finding import find_sources
from wattrun.data.sharding import cut_shards, sample_shards

__all__ = ["cut_shards", "find_sources", "sample_shards"]
