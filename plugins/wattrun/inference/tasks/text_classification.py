"""A text, or a pair of texts, to its `label` and `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import probability_changes
from wattrun.inference.tasks.decoders.classes import CLASS_METRICS, CLASSES
from wattrun.inference.tasks.encoders.text import TEXT_OR_PAIR

TASK = Task("text", TEXT_OR_PAIR, CLASSES, probability_changes, CLASS_METRICS)
