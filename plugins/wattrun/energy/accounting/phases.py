"""Cut a VM's life into steps, and say what it was doing in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wattrun.store.records.samples import Segment, Window
from wattrun.store.records.shards import Receipt
from wattrun.store.records.vms import VmRecord

Floats = NDArray[np.float64]

PHASES = ("boot", "warmup", "inference", "idle", "wasted")
BOOT, WARMUP, INFERENCE, IDLE, WASTED = range(len(PHASES))


@dataclass(frozen=True)
class Steps:
    """Step `i` runs from `edges[i]` to `edges[i + 1]`. No sample or window starts or ends inside one."""

    edges: Floats
    phase: NDArray[np.int8]
    trial: NDArray[np.object_]
    """The trial's key, or the empty string."""
    sampled: NDArray[np.bool_]
    """The recorder was running, and its segment reached the store."""

    @property
    def seconds(self) -> Floats:
        return np.diff(self.edges)

    @property
    def busy(self) -> NDArray[np.bool_]:
        """Known to be at work. After its last sample, a lost VM may as well have been switched off."""
        return np.asarray((self.phase == INFERENCE) | (self.sampled & np.isin(self.phase, (WARMUP, WASTED))))


Span = tuple[float, float, int, str]


def cut(life: VmRecord, segments: Sequence[Segment], receipts: Sequence[Receipt]) -> Steps:
    """`receipts` are this VM's own. Samples and receipts that fall outside the life stretch it."""
    stamps = [at for segment in segments for series in segment.series for at in series.times]
    stamps += [at for segment in segments for at in (segment.start, segment.end)]
    spans = _spans(life, segments, receipts)
    bounds = np.array([span[:2] for span in spans]).reshape(-1, 2)
    edges = np.unique(np.concatenate([[life.start, max(life.start, life.end)], stamps, bounds.ravel()]))
    phase, trial = np.full(len(edges) - 1, IDLE, np.int8), np.full(len(edges) - 1, "", object)
    for (first, stop), (*_, span_phase, span_trial) in zip(edges.searchsorted(bounds).tolist(), spans, strict=True):
        phase[first:stop], trial[first:stop] = span_phase, span_trial
    sampled = np.zeros(len(phase), bool)
    for segment in segments:
        sampled[slice(*edges.searchsorted([segment.start, segment.end]))] = True
    return Steps(edges, phase, trial, sampled)


def _spans(life: VmRecord, segments: Sequence[Segment], receipts: Sequence[Receipt]) -> list[Span]:
    """Later spans are laid over earlier ones."""
    began = segments[0].start if segments else min((receipt.started for receipt in receipts), default=life.end)
    spans: list[Span] = [(life.start, began, BOOT, "")]
    windows = {window.start: (window, segment.end) for segment in segments for window in segment.windows}
    unseen = {(receipt.trial, receipt.shard): receipt for receipt in receipts}
    proofs = dict(unseen)
    for _, (window, last_seen) in sorted(windows.items()):
        key = (window.trial, -1 if window.shard is None else window.shard)
        if window.end is None:
            restart = next((segment.start for segment in segments if segment.start > last_seen), life.end)
            spans.append((window.start, max(restart, last_seen), WASTED, window.trial))
        if window.phase == "warmup":
            spans.append((window.start, window.end or last_seen, WARMUP, window.trial))
        elif window.end is not None:
            useful = key in proofs and _proves(proofs[key], window)
            spans.append((window.start, window.end, INFERENCE if useful else WASTED, window.trial))
            if useful:
                unseen.pop(key, None)
    # A VM that is lost between a receipt and its next segment did the work all the same.
    return spans + [(receipt.started, receipt.ended, INFERENCE, receipt.trial) for receipt in unseen.values()]


def _proves(receipt: Receipt, window: Window) -> bool:
    """Goes by the middle, since the two sets of times are read moments apart."""
    return receipt.started <= (window.start + (window.end or window.start)) / 2 <= receipt.ended
