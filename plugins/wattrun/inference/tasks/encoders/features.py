"""A row's columns to the inputs of a model of tables or tensors."""

from wattrun.inference.tasks.base import Encoder, Stage
from wattrun.inference.tasks.encoders.columns import TensorEncoder

FEATURES: Stage[Encoder] = Stage(lambda setup, sample: setup.resolved, TensorEncoder)
