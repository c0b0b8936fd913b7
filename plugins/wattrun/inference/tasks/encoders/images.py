"""Image files to pixels, by the steps in the model's preprocessor config."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps, UnidentifiedImageError

from wattrun.data.arrays import whole
from wattrun.errors import InputError
from wattrun.inference.session import Feeds
from wattrun.inference.tasks.base import BadRowError, Encoded, Setup
from wattrun.models.configs import read_config
from wattrun.spec.sections.model import ModelSpec

IMAGE_FILES = ("preprocessor_config.json", "config.json")
MAX_PIXELS = 128_000_000
# Pillow's own guard only warns until twice its limit. Ours refuses first.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS * 2

_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"]
_KNOWN_STEPS = {"do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb", "do_flip_channel_order"}
_BY_SHORTEST_EDGE = ("ConvNext", "CLIP", "Bit", "MobileNet", "MobileViT")
_OWN_RULES = ("Levit", "PoolFormer", "EfficientNet", "Perceiver")

Size = tuple[int, int]
"""Width and height."""


@dataclass(frozen=True)
class ImageRecipe:
    resize: Size | int | None
    """One number is the shortest edge."""
    resample: int
    crop: Size | None
    scale: np.ndarray
    shift: np.ndarray
    flip_channels: bool = False
    round_crop: bool = False
    """Whether an odd margin is halved as torchvision does it, and not rounded down."""


class ImageEncoder:
    def __init__(self, setup: Setup) -> None:
        folder, spec, inputs = setup.folder, setup.model, setup.inputs
        self._port = port = inputs[0]
        if len(inputs) > 1 or len(port.shape) not in (0, 4):
            raise InputError(
                f"{spec.uri} takes {', '.join(map(str, inputs))}, not a batch of images. Check model.task."
            )
        self._channels_last = bool(port.shape) and port.shape[3] in (1, 3) and port.shape[1] not in (1, 3)
        self._mode = "L" if port.shape and port.shape[3 if self._channels_last else 1] == 1 else "RGB"
        try:
            self._steps = _read_steps(folder, spec)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The preprocessor config of {spec.uri} is incomplete or odd: {error!r}.") from None

    def __call__(self, values: pa.Table) -> Encoded:
        column = whole(values.column(0))
        if pa.types.is_struct(column.type) and "bytes" in column.type.names:
            column = column.flatten()[column.type.names.index("bytes")]
        if "binary" not in str(column.type):
            raise InputError(f"The column {values.column_names[0]} holds {column.type}, not the bytes of image files.")
        images, faults = {}, {}
        for row, content in enumerate(column):
            try:
                images[row] = self._pixels(content.as_py() or b"")
            except UnidentifiedImageError:
                faults[row] = f"the file is not an image in any of {', '.join(_FORMATS)}"
            except Exception as error:
                faults[row] = f"the image cannot be read: {error}"

        def feeds(rows: np.ndarray) -> Feeds:
            return {self._port.name: np.stack([images[row] for row in rows.tolist()])}

        if isinstance(self._steps.resize, tuple) or self._steps.crop:
            return Encoded(feeds, faults)
        # The number stands for the shape, so that only images of one shape share a batch.
        shapes = list(dict.fromkeys(image.shape for image in images.values()))
        kinds = [shapes.index(images[row].shape) + 1 if row in images else 0 for row in range(len(column))]
        return Encoded(feeds, faults, np.array(kinds), pads=False)

    def _pixels(self, content: bytes) -> np.ndarray:
        steps = self._steps
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        _check_size(image.size)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            # Pillow's conversion clips 16 bits to 8 instead of scaling them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode == "P":
            image = image.convert("RGBA")
        if image.mode != self._mode:
            image = image.convert(self._mode)
        if steps.resize:
            size = steps.resize if isinstance(steps.resize, tuple) else _fit(image.size, steps.resize)
            image = image.resize(_check_size(size), steps.resample)
        if steps.crop:
            margins = [(have - want) / 2 for have, want in zip(image.size, steps.crop, strict=True)]
            left, top = (round(margin) if steps.round_crop else margin // 1 for margin in margins)
            image = image.crop((left, top, left + steps.crop[0], top + steps.crop[1]))
        pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).astype(np.float32, order="C")
        pixels = (pixels * steps.scale + steps.shift)[:: -1 if steps.flip_channels else 1]
        return np.asarray(pixels.transpose(1, 2, 0) if self._channels_last else pixels, self._port.dtype)


def _check_size(size: Size) -> Size:
    if size[0] * size[1] > MAX_PIXELS:
        raise BadRowError(f"{size[0]} x {size[1]} is over the limit of {MAX_PIXELS:,} pixels")
    return size


def _fit(size: Size, shortest: int) -> Size:
    width, height = size
    return (shortest, int(shortest * height / width)) if width <= height else (int(shortest * width / height), shortest)


def _read_steps(folder: Path, spec: ModelSpec) -> ImageRecipe:
    if config := read_config(folder, "preprocessor_config.json"):
        return _transformers_steps(config, spec)
    if config := read_config(folder, "config.json").get("pretrained_cfg"):
        return _timm_steps(config)
    raise InputError(
        f"There is no preprocessor_config.json beside {spec.uri}, so its image size and scaling are unknown. "
        "Add one with size, image_mean and image_std, or use a model.processor."
    )


def _transformers_steps(config: Mapping[str, Any], spec: ModelSpec) -> ImageRecipe:
    kind = config.get("image_processor_type") or config.get("feature_extractor_type") or ""
    unknown = [key for key, on in config.items() if key.startswith("do_") and on and key not in _KNOWN_STEPS]
    if unknown or kind.startswith(_OWN_RULES):
        raise InputError(f"{spec.uri} prepares images with {(unknown or [kind])[0]}. Do that in a model.processor.")
    resize = _size(config["size"], kind.startswith(_BY_SHORTEST_EDGE)) if config.get("do_resize", True) else None
    crop = _size(config["crop_size"], False) if config.get("do_center_crop", "crop_size" in config) else None
    if isinstance(resize, int) and (share := config.get("crop_pct") or ("ConvNext" in kind and 224 / 256)):
        resize, crop = (int(resize / share), (resize, resize)) if resize < 384 else ((resize, resize), None)
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    normalizes = config.get("do_normalize", "image_mean" in config)
    mean, deviation = (config["image_mean"], config["image_std"]) if normalizes else (0, 1)
    crop = (crop, crop) if isinstance(crop, int) else crop
    flips = bool(config.get("do_flip_channel_order"))
    return ImageRecipe(
        resize, Image.Resampling(config.get("resample", 2)), crop, *_affine(factor, mean, deviation), flips
    )


def _timm_steps(config: Mapping[str, Any]) -> ImageRecipe:
    _, height, width = config["input_size"]
    scaled = int(width / config["crop_pct"]), int(height / config["crop_pct"])
    resize = scaled if config.get("crop_mode") == "squash" or width != height else scaled[0]
    resample = Image.Resampling[config["interpolation"].upper()]
    return ImageRecipe(
        resize, resample, (width, height), *_affine(1 / 255, config["mean"], config["std"]), round_crop=True
    )


def _size(stated: Any, by_shortest_edge: bool) -> Size | int:
    if isinstance(stated, Mapping):
        return int(stated["shortest_edge"]) if stated.get("shortest_edge") else (stated["width"], stated["height"])
    if isinstance(stated, list):
        return stated[1], stated[0]
    return int(stated) if by_shortest_edge else (int(stated), int(stated))


def _affine(factor: float, mean: Any, deviation: Any) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = (np.reshape(value, (-1, 1, 1)) for value in (mean, deviation))
    return (factor / deviation).astype(np.float32), (-mean / deviation).astype(np.float32)
