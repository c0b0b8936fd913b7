"""The arithmetic and the verdicts behind a summary."""

from types import SimpleNamespace

import pytest

from wattrun.compute.backend import Observation, Vm
from wattrun.quality.choice import best_trials
from wattrun.steps.summary.billing import billed_intervals
from wattrun.steps.summary.trials import busy_seconds, pass_seconds
from wattrun.steps.workers.health import why_lost
from wattrun.store.records.groups import Attempt, Fault, Group
from wattrun.store.records.shards import Receipt
from wattrun.store.records.summary import Spread, TrialSummary
from wattrun.store.records.workers import Order, Release, WorkerStatus


def status(vm="g-a", at=100, state="ready", **more):
    return WorkerStatus(vm=vm, at=at, booted=20, started=30, state=state, **more)


def test_busy_time_counts_overlaps_once_and_gaps_not_at_all():
    spans = [(0, 10), (2, 4), (8, 12), (100, 101)]
    assert busy_seconds(Receipt.model_construct(started=start, ended=end) for start, end in spans) == 13


def trial(name, low, high):
    spread = {"rows_per_second": Spread(low=low, high=high)} if high > low else {}
    figures = {"rows": 100, "seconds": 200 / (low + high), "joules": 1 / low, "cost_usd": None}
    return TrialSummary.model_construct(name=name, spread=spread, **figures)


def test_a_pass_takes_as_long_as_its_slowest_share_however_far_the_workers_have_drifted():
    tenth_pass = [SimpleNamespace(shard=0, started=90, ended=100), SimpleNamespace(shard=1, started=99, ended=110)]
    assert pass_seconds(tenth_pass, shares=2) == 11


def test_a_win_inside_the_spread_is_called_noise_and_an_unknown_cost_has_no_winner():
    best = best_trials([trial("slow", 10, 20), trial("fast", 90, 110), trial("close", 80, 95)])
    assert (best["fastest"].trial, best["fastest"].within_noise_of) == ("fast", ["close"])
    assert (best["least_energy"].trial, best["least_energy"].within_noise_of) == ("fast", None)
    assert "cheapest" not in best


def test_a_vm_is_paid_for_from_its_boot_until_it_stops_or_is_given_back():
    group = Group(name="g", owner="g", experiment="e", zone="z", machine_type="m", size=4, deadline=900)
    attempt = Attempt(group=group, started=10, vms=["g-mute"], deleted=5000)
    statuses = [status("g-done"), status("g-left", state="stopped"), status("g-frozen"), status("g2-other")]
    lives = billed_intervals(
        [attempt], statuses, [Release(vm="g-done", at=130), Release(vm="g-left", at=700)], now=6000
    )
    assert {life.name: (life.start, life.end) for life in lives} == {
        "g-done": (20, 130),
        "g-left": (20, 100),
        "g-frozen": (20, 900),
        "g-mute": (10, 900),
    }


@pytest.mark.parametrize(
    ("heard", "vm", "now", "cause"),
    [
        (status(), Vm("g-a", "running"), 150, None),
        (status(), Vm("g-a", "running"), 200, "has been silent for 100 s"),
        (status(), Vm("g-a", "stopped"), 101, "was killed or preempted"),
        (status(), None, 101, "is gone"),
        (status(state="failed", error="disk full"), Vm("g-a", "running"), 101, "failed: disk full"),
        (None, None, 30, None),
        (None, Vm("g-a", "running"), 599, None),
        (None, Vm("g-a", "running"), 601, "did not become ready within boot_timeout"),
        (None, Vm("g-a", "running", "no driver"), 30, "failed to boot: no driver"),
        (None, Vm("g-a", "pending"), 30, "could not be created: DRY"),
    ],
)
def test_a_vm_is_lost_only_once_it_cannot_finish(heard, vm, now, cause):
    seen = Observation(True, [vm] if vm else [], Fault(code="DRY", message=""))
    assert why_lost(Order(slot=0, vm="g-a", number=1, issued=0), heard, seen, 600, now) == cause


@pytest.mark.parametrize("fault", [{"patience": 300}, {"vms": ["g-other"]}], ids=["may clear", "another VM's"])
def test_a_replacement_outlasts_a_fault_that_need_not_stop_it(fault):
    seen = Observation(True, [Vm("g-a", "pending")], Fault(code="QUOTA_EXCEEDED", message="", **fault))
    assert why_lost(Order(slot=0, vm="g-a", number=2, issued=0), None, seen, 600, now=30) is None
