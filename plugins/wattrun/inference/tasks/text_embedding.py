"""A text to its `embedding`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import cosine_distances
from wattrun.inference.tasks.decoders import EMBEDDING_FILES, embeddings
from wattrun.inference.tasks.encoders.text import TEXT_FILES, TextEncoder

TASK = Task("text", TextEncoder, embeddings, TEXT_FILES + EMBEDDING_FILES, cosine_distances)
