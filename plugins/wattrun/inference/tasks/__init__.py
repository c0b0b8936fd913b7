"""How rows become a model's inputs, and its outputs become columns.

A new task is a file here that defines `TASK`, and that file's name in `TaskName`.
"""

from importlib import import_module

from wattrun.inference.tasks.base import Task
from wattrun.spec.sections.model import ModelSpec


def task_of(model: ModelSpec) -> Task:
    task: Task = import_module(f"{__name__}.{model.task.replace('-', '_')}").TASK
    return task
