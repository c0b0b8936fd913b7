"""Score the trials, compare them, and choose. This runs once the VMs are gone."""

import math
from collections.abc import Sequence
from dataclasses import replace

from wattrun.errors import InputError, describe
from wattrun.inference.tasks import task_of
from wattrun.quality.agreement import faithfulness, measure_agreement, same_model
from wattrun.quality.choice import best_trials, is_good_enough, make_choice
from wattrun.quality.grading import EXPECTED, GROUP, answers_in, label_columns, read_graded
from wattrun.quality.intervals import Estimate, estimate, interval, is_worse
from wattrun.quality.metrics import Metric, load_metric
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.data import DataSpec
from wattrun.steps.summary.outputs import read_output, schema_of
from wattrun.steps.summary.trials import Finished
from wattrun.store.records.summary import Quality, Summary


def judge(summary: Summary, experiment: Experiment, finished: Sequence[Finished]) -> Summary:
    trials = [one for one in finished if one.summary.status != "failed" and one.summary.rows + one.summary.reused_rows]
    warnings: list[str] = []
    assert experiment.data
    if finished[1:]:
        trials = [_with_agreement(one, trials, experiment.data) for one in trials]
    if experiment.evaluate:
        trials, worse = _grade(trials, experiment.evaluate.group is not None, warnings)
    else:
        worse = {one.trial.name for one in trials if not _agrees(one)}
    compared = bool(experiment.evaluate) or all(same_model(one.trial, finished[0].trial) for one in finished)
    judged = {one.trial.name: one.summary for one in trials}
    every = [judged.get(one.trial.name, one.summary) for one in finished]
    good = [trial for trial in judged.values() if is_good_enough(experiment.choose, trial, worse)]
    summary = summary.but(
        trials=every, best=best_trials(good) if every[1:] else {}, warnings=summary.warnings + warnings
    )
    if not (compared and (every[1:] or experiment.evaluate or experiment.choose.require)):
        return summary
    every = [trial.but(eligible=trial in good) for trial in every]
    return summary.but(trials=every, choice=make_choice(experiment.choose, every, worse))


def _with_agreement(one: Finished, trials: Sequence[Finished], data: DataSpec) -> Finished:
    """Its baseline is the most faithful trial of the same model."""
    family = [other for other in trials if same_model(one.trial, other.trial)]
    if not family[1:]:
        return one
    baseline = max(family, key=lambda other: faithfulness(_length(other), other.summary.precision))
    answers = answers_in(schema_of(one), data)
    tables = (read_output(each, answers.names, [baseline, one]) for each in (baseline, one))
    pairs = zip(*tables, strict=True) if one is not baseline else ((table, table) for table in next(tables))
    label, errors = next(iter(label_columns(answers)), None), task_of(one.trial.model).errors
    agreement = measure_agreement(baseline.trial.name, pairs, errors, one.trial.inference.tolerance, label)
    one = replace(one, summary=one.summary.but(agreement=agreement))
    # The check in `plan` saw a sample, and this has seen every row.
    if _length(one) == _length(baseline) and one.summary.precision != baseline.summary.precision and not _agrees(one):
        return replace(one, summary=one.summary.but(status="out_of_tolerance"))
    return one


def _length(one: Finished) -> int | None:
    length: int | None = one.summary.resolved.get("max_length")
    return length


def _agrees(one: Finished) -> bool:
    agreement, allowed = one.summary.agreement, one.trial.inference.outliers
    return one.summary.status == "ok" and not (agreement and agreement.outlier_rows > allowed * agreement.rows)


def _grade(trials: Sequence[Finished], grouped: bool, warnings: list[str]) -> tuple[list[Finished], set[str]]:
    """The trials with their quality, and the names of those that are worse than the best or have no score."""
    graded, paired, metric = [], dict[str, Estimate](), None
    for one in trials:
        assert one.trial.grading
        try:
            metric = metric or load_metric(one.trial.grading.metric, one.folder.root.at)
            own = _estimate(metric, one, grouped, [])
            low, high = interval(metric, own)
            # A trial must gain nothing by rejecting the hard rows.
            differ = any(other.summary.rejected_rows for other in trials if other is not one)
            paired[one.trial.name] = _estimate(metric, one, grouped, trials) if differ else own
            quality = Quality(
                metric=metric.name,
                value=own.value,
                low=low,
                high=high,
                rows=own.rows,
                higher_is_better=metric.higher_is_better,
            )
            one = replace(one, summary=one.summary.but(quality=quality))
        except (ValueError, ArithmeticError, InputError) as error:
            warnings.append(f"{one.trial.name} could not be scored. {describe(error)}")
        graded.append(one)
    worse = {one.trial.name for one in graded if not one.summary.quality}
    if metric and paired:
        best = (max if metric.higher_is_better else min)(paired.values(), key=lambda one: one.value)
        worse |= {name for name, one in paired.items() if is_worse(metric, one, best)}
    return graded, worse


def _estimate(metric: Metric, one: Finished, grouped: bool, beside: Sequence[Finished]) -> Estimate:
    grading = one.trial.grading
    assert grading
    columns = [*filter(None, [EXPECTED, grading.answer, grading.winner, GROUP if grouped else None])]
    graded = read_graded(grading, read_output(one, columns, beside), by_name=metric.judges == "either")
    result = estimate(metric, *graded)
    if not math.isfinite(result.value):
        raise InputError(f"Its {metric.name} has no value, as when every label or every answer is the same.")
    return result
