"""A row of features to the model's outputs, of which a single number is a plain column."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders import plain_columns
from wattrun.inference.tasks.encoders.columns import TensorEncoder

TASK = Task("numbers", TensorEncoder, lambda setup: plain_columns(setup.outputs, tabular=True))
