"""A query and a passage, read together, to the model's `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders.classes import RELEVANCE
from wattrun.inference.tasks.encoders.text import PAIR

TASK = Task("text", PAIR, RELEVANCE, metrics=("ndcg", "spearman", "roc_auc", "mae", "rmse"))
