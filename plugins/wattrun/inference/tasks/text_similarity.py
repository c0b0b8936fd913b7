"""Two texts, each embedded alone, to their cosine as `score`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.decoders.embeddings import SIMILARITY
from wattrun.inference.tasks.encoders.text import TWO_TEXTS

TASK = Task("text", TWO_TEXTS, SIMILARITY, metrics=("spearman", "ndcg", "roc_auc", "mae", "rmse"))
