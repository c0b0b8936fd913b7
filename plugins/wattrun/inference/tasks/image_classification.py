"""An image to its `label` and `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders import labels
from wattrun.inference.tasks.encoders.images import IMAGE_FILES, ImageEncoder

TASK = Task("images", ImageEncoder, labels, IMAGE_FILES)
