"""A text, or a pair of texts, to its `label` and `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders import labels
from wattrun.inference.tasks.encoders.text import TEXT_FILES, TextEncoder

TASK = Task("text", TextEncoder, labels, TEXT_FILES)
