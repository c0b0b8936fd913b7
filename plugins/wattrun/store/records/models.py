"""How a model is run: settled once by `plan`, obeyed by workers, and shown in the summary."""

from wattrun.spec.sections.model import Activation, Pooling
from wattrun.store.records.base import Value

Size = tuple[int, int]
"""Width and height."""


class ImageRecipe(Value):
    """The steps from a decoded image to the model's input, in order."""

    grey: bool = False
    resize: Size | int | None
    """One number is the shortest edge."""
    resample: str
    crop: Size | None
    round_crop: bool = False
    """Whether an odd margin is halved as torchvision does it, and not rounded down."""
    scale: list[float]
    shift: list[float]
    """`pixels * scale + shift`, with one number for each channel or one for all."""
    flip_channels: bool = False
    channels_last: bool = False


class Resolved(Value):
    """Each value is known from the model's files or stated in the experiment. None means that it does not apply."""

    model_hash: str | None = None
    revision: str | None = None
    """The commit of a model on Hugging Face."""
    source: str | None = None
    """The `OWNER/REPO@COMMIT` that supplied the configs which an export lacks."""
    inputs: dict[str, list[str]] | None = None
    """The columns that fill each of the model's inputs, in order."""
    processed: list[str] | None = None
    """The texts that a processor makes of those columns, for the built-in tokenizer."""
    max_length: int | None = None
    prompt: list[str] | None = None
    """One for each text of a row."""
    image: ImageRecipe | None = None
    output: str | None = None
    uneven_outputs: list[str] | None = None
    """Outputs whose number of lines depends on a row's values."""
    pooling: Pooling | None = None
    unpooled_tokens: list[int] | None = None
    """How many tokens of each prompt are left out of the pooling."""
    normalize: bool | None = None
    dimensions: int | None = None
    """Embeddings are cut to this many numbers."""
    activation: Activation | None = None
    labels: list[str] | None = None
    """The class names, in the order of their indices."""
    top_k: int | None = None
