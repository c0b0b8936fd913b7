"""A text to its `embedding`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import cosine_distances
from wattrun.inference.tasks.decoders.embeddings import TEXT_EMBEDDING
from wattrun.inference.tasks.encoders.text import ONE_TEXT

TASK = Task("text", ONE_TEXT, TEXT_EMBEDDING, cosine_distances)
