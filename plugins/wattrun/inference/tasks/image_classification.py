"""An image to its `label` and `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import probability_changes
from wattrun.inference.tasks.decoders.classes import CLASS_METRICS, CLASSES
from wattrun.inference.tasks.encoders.images import IMAGE

TASK = Task("images", IMAGE, CLASSES, probability_changes, CLASS_METRICS)
