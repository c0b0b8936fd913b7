"""Columns of numbers, categories or arrays to a model's inputs."""

from wattrun.inference.tasks.encoders.columns.matching import assign_columns, model_needs
from wattrun.inference.tasks.encoders.columns.tensors import TensorEncoder

__all__ = ["TensorEncoder", "assign_columns", "model_needs"]
