"""Latency percentiles that stay true when shards and workers are added together."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from wattrun.store.records.results import Latency, ShardResult

_GROWTH = 1.01


def record_latency(seconds: Iterable[float], batch_sizes: Iterable[int]) -> Latency:
    buckets = (math.ceil(math.log(max(waited * 1e6, 1), _GROWTH)) for waited in seconds)
    return Latency(requests=Counter(buckets), batches=Counter(batch_sizes))


def merge_latency(results: Sequence[ShardResult]) -> dict[str, float] | None:
    """Percentiles over every request, at most 1% high. None unless requests were replayed."""
    requests, batches = Counter[int](), Counter[int]()
    for result in results:
        if result.latency:
            requests.update(result.latency.requests)
            batches.update(result.latency.batches)
    if not requests:
        return None
    shares = {"p50_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99, "max_ms": 1}
    return {name: round(_GROWTH ** _quantile(requests, share) / 1000, 4) for name, share in shares.items()} | {
        "mean_batch_size": round(sum(batches.elements()) / batches.total(), 2),
        "max_batch_size": max(batches),
    }


def _quantile(counts: Counter[int], share: float) -> int:
    left = share * counts.total()
    for bucket in sorted(counts):
        left -= counts[bucket]
        if left <= 0:
            break
    return bucket
