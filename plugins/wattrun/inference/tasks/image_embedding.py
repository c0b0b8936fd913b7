"""An image to its `embedding`."""

from wattrun.inference.tasks.base import Task
from wattrun.inference.tasks.compare import cosine_distances
from wattrun.inference.tasks.decoders.embeddings import IMAGE_EMBEDDING
from wattrun.inference.tasks.encoders.images import IMAGE

TASK = Task("images", IMAGE, IMAGE_EMBEDDING, cosine_distances)
