import math
import tempfile
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.power_logs import MARKER, aipowermeter_lines, joules, smi_lines
from wattrun import summarize_power_log
from wattrun.errors import InputError

writers = st.sampled_from([smi_lines, aipowermeter_lines])
clocks = st.lists(st.integers(60, 4000), min_size=2, max_size=60).map(lambda ms: [t / 1000 for t in accumulate(ms)])


def gpu_joules(lines):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_text("\n".join(lines) + "\n")
        return joules(summarize_power_log(Path(folder, "log")))["gpu"]


@given(writers, clocks, st.integers(1, 300), st.integers(0, 20))
def test_a_ramp_integrates_exactly_however_it_is_sampled(write, times, base, slope):
    exact = base * (times[-1] - times[0]) + slope * 5 * (times[-1] ** 2 - times[0] ** 2)
    assert gpu_joules(write([(t, base + slope * 10 * t) for t in times])) == pytest.approx(exact, rel=1e-3)


@given(writers, st.floats(0, 100), st.floats(0.05, 1))
def test_a_sine_integrates_to_its_known_energy(write, swing, speed):
    samples = [(tick / 10, 150 + swing * math.sin(speed * tick / 10)) for tick in range(201)]
    assert gpu_joules(write(samples)) == pytest.approx(3000 + swing * (1 - math.cos(20 * speed)) / speed, rel=1e-3)


@given(writers, clocks.filter(lambda times: len(times) > 2), st.data())
def test_splitting_a_log_at_a_sample_leaves_the_sum_unchanged(write, times, data):
    samples = [(t, data.draw(st.integers(1, 700))) for t in times]
    cut = data.draw(st.integers(1, len(samples) - 2))
    halves = gpu_joules(write(samples[: cut + 1])) + gpu_joules(write(samples[cut:]))
    assert halves == pytest.approx(gpu_joules(write(samples)))


@pytest.mark.parametrize("write", [smi_lines, aipowermeter_lines])
@pytest.mark.parametrize(
    ("times", "seconds", "warning"),
    [
        ([0, 1, 2, 3600, 3601], 3, "3,598 s without readings"),
        ([0, 1, 2, 11, 12], 12, None),
        ([0, 0.1, 0.2, 5, 5.1], 5.1, None),
        ([0, 60, 120, 180], 180, None),
        ([3598, 3599, 0, 1, 2], 3, "clock steps back"),
        ([3, 2, 1, 0], 3, None),
        ([0, 0, 1, 1, 1, 2], 2, None),
    ],
)
def test_only_time_between_neighbouring_samples_counts(save, write, times, seconds, warning):
    summary = summarize_power_log(save(write([(t, 100) for t in times])))
    assert summary["channels"]["gpu"]["covered_seconds"] == pytest.approx(seconds)
    assert joules(summary)["gpu"] == pytest.approx(100 * seconds)
    assert [warning in text for text in summary["warnings"]] == [True] * bool(warning)


def test_a_marked_pause_is_never_bridged_however_short(save):
    lines = [*aipowermeter_lines([(0, 10), (1, 10)]), MARKER, *aipowermeter_lines([(2, 90), (3, 90)]), MARKER]
    summary = summarize_power_log(save(lines))
    assert (joules(summary), summary["warnings"]) == ({"gpu": 100}, [])


@pytest.mark.parametrize("write", [smi_lines, aipowermeter_lines])
@pytest.mark.parametrize(
    "times", [[t * 7 % 20 for t in range(20)], [*range(50), *range(50)]], ids=["shuffled", "twice"]
)
def test_rows_that_would_count_some_time_twice_are_refused(save, write, times):
    with pytest.raises(InputError, match="not in order of time"):
        summarize_power_log(save(write([(t, 100) for t in times])))


def test_a_segment_that_is_repeated_is_refused(save):
    with pytest.raises(InputError, match="starting at line 4"):
        summarize_power_log(save([*aipowermeter_lines([(0, 10), (1, 10)]), MARKER] * 2))


def test_one_sample_has_a_peak_and_no_energy(save):
    summary = summarize_power_log(save(smi_lines([(0, 70)])))
    assert (summary["channels"]["gpu"]["joules"], summary["channels"]["gpu"]["peak_watts"]) == (None, 70)
    assert "two readings" in summary["warnings"][0]


@pytest.mark.parametrize(("held", "is_frozen"), [(46.19, True), (21, False)])
def test_a_sensor_that_stands_still_draws_a_warning(save, held, is_frozen):
    samples = [(t, held if t > 10 else 50 + t) for t in range(9000)]
    warnings = summarize_power_log(save(smi_lines(samples)))["warnings"]
    assert ["8,989 samples in a row" in warning for warning in warnings] == [True] * is_frozen
