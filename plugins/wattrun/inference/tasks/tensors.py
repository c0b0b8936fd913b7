"""Arrays to the model's outputs, just as it gives them."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders import plain_columns
from wattrun.inference.tasks.encoders.columns import TensorEncoder

TASK = Task("numbers", TensorEncoder, lambda setup: plain_columns(setup.outputs, tabular=False))
