"""A row of features to the model's outputs, of which a single number is a plain column."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import differences_less_labels
from wattrun.inference.tasks.decoders.classes import CLASS_METRICS
from wattrun.inference.tasks.decoders.plain import TABLE_COLUMNS
from wattrun.inference.tasks.encoders.features import FEATURES

TASK = Task("numbers", FEATURES, TABLE_COLUMNS, differences_less_labels, CLASS_METRICS)
