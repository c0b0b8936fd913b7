"""Arrays to the model's outputs, just as it gives them."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import differences_less_labels
from wattrun.inference.tasks.decoders.classes import CLASS_METRICS
from wattrun.inference.tasks.decoders.plain import ARRAYS
from wattrun.inference.tasks.encoders.features import FEATURES

TASK = Task("numbers", FEATURES, ARRAYS, differences_less_labels, CLASS_METRICS)
