"""Made-up summaries and timelines, for the pages that show them."""

import datetime as dt
import math

from wattrun.store.records.summary import Summary, TrialSummary
from wattrun.store.records.timeline import VmTimeline

STARTED = dt.datetime(2026, 12, 2, 0, 5, tzinfo=dt.UTC)
MARKUP = "<img src=x onerror=alert(1)>\"'&"


def trial(name="default", **changes):
    fields = {
        "params": {},
        "rows": 200_000,
        "rejected_rows": 0,
        "truncated_rows": 0,
        "seconds": 100.0,
        "rows_per_second": 2000.0,
        "provider": "CUDAExecutionProvider",
        "precision": "fp32",
        "worst_error": None,
        "joules": 9000.0,
        "joules_per_1k_rows": 45.0,
        "measured_share": 0.75,
        "coverage": 1.0,
        "cost_usd": 0.02,
        "repeats": 1,
        "output_uri": "gs://acme-ml/wattrun/reviews/output",
        "rejects_uri": None,
    }
    return TrialSummary(name=name, **fields | changes)


def summary(day=0, **changes):
    started = STARTED + dt.timedelta(days=day)
    fields = {
        "experiment": "reviews",
        "run_id": f"scheduled__{started.isoformat()}",
        "status": "success",
        "date": started.date() - dt.timedelta(days=1),
        "started": started,
        "finished": started + dt.timedelta(seconds=200),
        "settings": {"inference": {"batch_size": 64}, "compute": {"zones": ["us-central1-a", "us-central1-b"]}},
        "trials": [trial()],
        "energy": {
            "joules": 12_000.0,
            "measured_joules": 9000.0,
            "estimated_joules": 3000.0,
            "phases": {"boot": 1800.0, "warmup": 600.0, "inference": 9000.0, "idle": 600.0, "wasted": 0.0},
            "sources": ["GPU: the board's energy counter."],
        },
        "cost_usd": 0.0393,
        "co2e_grams": 1.5,
        "footprint": {"cost_basis": "The list price.", "carbon_basis": "The region's grid."},
    }
    return Summary(**fields | changes)


def sweep(names, day=0, **changes):
    """Judged trials, in fours that have the very same figures. Of each four, the last two are not eligible."""
    trials = []
    for index, name in enumerate(names):
        value, joules = 0.911 - 0.01 * (index // 4), 45 / (1 + index // 4)
        agreement = {"baseline": names[0], "rows": 872, "equal_labels": 0.9989, "mean_error": 0.001}
        fields = {
            "params": {"inference.batch_size": index},
            "status": "out_of_tolerance" if index % 4 == 3 else "ok",
            "eligible": index % 4 < 2,
            "quality": {"metric": "accuracy", "value": value, "low": value - 0.02, "high": value + 0.018, "rows": 872},
            "agreement": agreement | {"worst_error": 0.0123, "outlier_rows": 3},
            "resolved": {"pooling": "mean", "max_length": 64 * (1 + index // 4), "libraries": {"onnxruntime": "1.32"}},
            "joules_per_1k_rows": joules,
            "cost_usd": joules / 90_000,
            "truncated_rows": 12_345,
            "repeats": 3,
            "spread": {"joules_per_1k_rows": {"low": joules - 1, "high": joules + 1}},
        }
        trials.append(trial(name, **fields))
    fields = {
        "trials": trials,
        "best": {"least_energy": {"trial": names[1], "within_noise_of": names[:1]}},
        "choice": {"trial": names[1], "reason": f"Use {names[1]}: accuracy 0.911, no real difference."},
    }
    return summary(day, **fields | changes)


def power_log(path, *channels, warnings=()):
    channel = {"joules": 7200, "covered_seconds": 120, "mean_watts": 60, "peak_watts": 71.5, "estimated": False}
    fields = {"channels": dict.fromkeys(channels, channel), "memory": {}, "utilization": {}}
    return {"path": path, "format": "nvidia-smi", "warnings": list(warnings), **fields}


def timeline(vm="wattrun-reviews-0", samples=200):
    start, seconds = STARTED.timestamp(), [200 * index / samples for index in range(samples)]
    spans = [("boot", 0, 60), ("warmup", 60, 75), ("inference", 75, 175), ("idle", 175, 200)]
    return VmTimeline(
        vm=vm,
        times=[start + at for at in seconds],
        measured_watts=[None if at < 40 else 67 + 3 * math.sin(at) if 60 < at < 175 else 17 for at in seconds],
        estimated_watts=[15.0] * samples,
        phases=[{"phase": phase, "trial": None, "start": start + a, "end": start + b} for phase, a, b in spans],
    )
