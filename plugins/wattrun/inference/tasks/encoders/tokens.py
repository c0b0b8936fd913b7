"""A model's tokenizer, and the inputs that it fills."""

from collections.abc import Sequence

from tokenizers import CompiledTokenizer, Tokenizer, set_max_threads

from wattrun.errors import InputError
from wattrun.inference.session import Port
from wattrun.inference.tasks.base import Setup
from wattrun.models.configs import read_config

_ROLES = {
    **dict.fromkeys(["input_ids", "input_word_ids", "token_ids", "ids", "tokens"], "ids"),
    **dict.fromkeys(["attention_mask", "input_mask", "padding_mask", "mask"], "mask"),
    **dict.fromkeys(["token_type_ids", "input_type_ids", "segment_ids", "type_ids"], "types"),
    "position_ids": "positions",
}
"""The names that transformers, TensorFlow's BERT and Keras give them."""


def role_of(port: Port) -> str | None:
    return _ROLES.get(port.name.lower().removesuffix(":0"))


def roles(inputs: Sequence[Port]) -> dict[Port, str]:
    found = {}
    for port in inputs:
        role = "ids" if len(inputs) == 1 else role_of(port)
        if role is None or len(port.shape) not in (0, 2) or (role == "ids" and port.dtype.kind not in "iu"):
            raise InputError(
                f"The model's input {port} is not one that a tokenizer fills. "
                "Set model.task if this is not a text model, or fill it in a model.processor."
            )
        found[port] = role
    return found


def load_tokenizer(setup: Setup) -> tuple[CompiledTokenizer, int]:
    """The tokenizer, and the id that pads."""
    file, spec = setup.folder / "tokenizer.json", setup.model
    set_max_threads(1)  # The engine tokenises chunks side by side, on the cores that it was given.
    if not file.exists():
        raise InputError(f"There is no tokenizer.json beside {spec.uri}, and the task {spec.task} needs one.")
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:
        raise InputError(f"The tokenizer.json beside {spec.uri} cannot be read: {error}") from None
    pad = read_config(setup.folder, "config.json").get("pad_token_id")
    return tokenizer.compile(), int(pad or (tokenizer.padding.pad_id if tokenizer.padding else 0))


def prompt_tokens(setup: Setup) -> list[int]:
    """How many tokens come before each text's own."""
    tokenizer, _ = load_tokenizer(setup)
    prompts = setup.resolved.prompt or []
    empty, *found = (list(one.ids) for one in tokenizer.encode_batch(["", *prompts], padding=None, truncation=None))
    return [len(ids) - (ids[-1:] == empty[-1:]) if prompt else 0 for prompt, ids in zip(prompts, found, strict=True)]
