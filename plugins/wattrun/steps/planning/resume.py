"""Whether a run carries on in its last folder. Results of different settings, models or data never share one."""

from operator import attrgetter

from wattrun.spec.experiment import Experiment
from wattrun.spec.settings import settings_with
from wattrun.steps.planning.inputs import Inputs
from wattrun.steps.planning.shares import read_shards
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.shards import Shard
from wattrun.store.records.summary import Summary


def can_resume(folder: RunFolder, experiment: Experiment, inputs: Inputs) -> bool:
    """A finished result is kept as it is. Zones, time limits and the like may change between tries."""
    summary, plan = folder.summary.find(Summary), folder.plan.read(Plan)
    if (summary and summary.status != "failed") or _asked(plan.trials) != _asked(inputs.trials):
        return False
    if not plan.trials:
        return plan.logs == inputs.sources
    settings = attrgetter(*settings_with("shapes_results"))
    if settings(plan.experiment) != settings(experiment) or len(plan.slot_rows) != inputs.workers:
        return False
    return _rows(read_shards(folder)) == _rows(inputs.shards)


def _asked(trials: list[Trial]) -> list[object]:
    return [(trial.model, trial.inference, trial.model_hash, trial.repeat) for trial in trials]


def _rows(shards: list[Shard]) -> set[object]:
    """Which rows of which files each shard holds. A file that was staged keeps only the last part of its address."""
    return {
        (shard.index, part.start, part.stop, part.source.but(uri=part.source.uri.rpartition("/")[2], stamp=""))
        for shard in shards
        for part in shard.parts
    }
