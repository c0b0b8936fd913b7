"""Image files to pixels, by the recipe in the model's config."""

import io

import numpy as np
import pyarrow as pa
from PIL import ExifTags, Image, UnidentifiedImageError

from wattrun.data.arrays import whole
from wattrun.errors import InputError
from wattrun.inference.session import Feeds
from wattrun.inference.tasks.base import BadRowError, Encoded, Encoder, Sample, Setup, Stage
from wattrun.models.configs import IMAGE_FILES
from wattrun.models.images import image_recipe
from wattrun.store.records.models import ImageRecipe, Resolved, Size

MAX_PIXELS = 128_000_000
# Pillow's own guard only warns until twice its limit. Ours refuses first.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS * 2

_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"]
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. Pillow's own function also rewrites the other tags, and fails if one is odd."""


class ImageEncoder:
    def __init__(self, setup: Setup) -> None:
        assert setup.resolved.image
        self._recipe, self._port = setup.resolved.image, setup.inputs[0]
        self._reduced, self._raw = setup.reduced_jpeg, setup.raw_pixels

    def __call__(self, values: pa.Table) -> Encoded:
        images, faults = {}, {}
        for row, content in enumerate(_files(values)):
            try:
                images[row] = _pixels(content.as_py() or b"", self._recipe, reduced=self._reduced)
            except UnidentifiedImageError:
                faults[row] = f"the file is not an image in any of {', '.join(_FORMATS)}"
            except Exception as error:
                faults[row] = f"the image cannot be read: {error}"

        def feeds(rows: np.ndarray) -> Feeds:
            batch = np.stack([images[row] for row in rows.tolist()])
            return {self._port.name: batch if self._raw else np.asarray(_scaled(batch, self._recipe), self._port.dtype)}

        if isinstance(self._recipe.resize, tuple) or self._recipe.crop:
            return Encoded(feeds, faults)
        # The number stands for the shape, so that only images of one shape share a batch.
        shapes = list(dict.fromkeys(image.shape for image in images.values()))
        kinds = [shapes.index(images[row].shape) + 1 if row in images else 0 for row in range(len(values))]
        return Encoded(feeds, faults, np.array(kinds), pads=False)


def _files(values: pa.Table) -> pa.Array:
    column = whole(values.column(0))
    if pa.types.is_struct(column.type) and "bytes" in column.type.names:  # As Hugging Face's data sets hold them.
        column = column.flatten()[column.type.names.index("bytes")]
    if "binary" not in str(column.type):
        raise InputError(f"The column {values.column_names[0]} holds {column.type}, not the bytes of image files.")
    return column


def _pixels(content: bytes, recipe: ImageRecipe, *, reduced: bool) -> np.ndarray:
    """Bytes of [height, width, channels]: upright, resized and cropped."""
    image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    _check_size(image.size)
    if image.format == "TIFF":
        image.load()  # This turns it upright, and drops the tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    on_its_side = orientation in (5, 6, 7, 8)
    size = _resized(image.size[::-1] if on_its_side else image.size, recipe.resize)
    if reduced:
        image.draft(None, size[::-1] if on_its_side else size)
    image = _in_8_bits(image, "L" if recipe.grey else "RGB")
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    image = image.resize(_check_size(size), Image.Resampling[recipe.resample.upper()])
    if recipe.crop:
        margins = [(have - want) / 2 for have, want in zip(image.size, recipe.crop, strict=True)]
        left, top = (round(margin) if recipe.round_crop else margin // 1 for margin in margins)
        image = image.crop((left, top, left + recipe.crop[0], top + recipe.crop[1]))
    return np.atleast_3d(np.asarray(image))


def _in_8_bits(image: Image.Image, mode: str) -> Image.Image:
    """Pillow's own conversion clips deeper samples, which turns them white or black."""
    if image.mode in ("I", "F"):
        raise BadRowError("signed, float or 32-bit samples have no known range. Scale them in a model.processor")
    if image.mode.startswith("I;16"):
        bits = int(np.max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 16)))
        image = Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
    if image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _resized(size: Size, wanted: Size | int | None) -> Size:
    if not isinstance(wanted, int):
        return wanted or size
    width, height = size
    return (wanted, int(wanted * height / width)) if width <= height else (int(wanted * width / height), wanted)


def _scaled(batch: np.ndarray, recipe: ImageRecipe) -> np.ndarray:
    pixels = batch.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    pixels *= np.array(recipe.scale, np.float32)[:, None, None]
    pixels += np.array(recipe.shift, np.float32)[:, None, None]
    pixels = pixels[:, ::-1] if recipe.flip_channels else pixels
    return pixels.transpose(0, 2, 3, 1) if recipe.channels_last else pixels


def _check_size(size: Size) -> Size:
    if size[0] * size[1] > MAX_PIXELS:
        raise BadRowError(f"{size[0]} x {size[1]} is over the limit of {MAX_PIXELS:,} pixels")
    return size


def _resolve(setup: Setup, sample: Sample) -> Resolved:
    uri, port, columns = setup.model.uri, setup.inputs[0], setup.reading.columns
    if len(setup.inputs) > 1 or len(port.shape) not in (0, 4):
        raise InputError(f"{uri} takes {', '.join(map(str, setup.inputs))}, not a batch of images. Check model.task.")
    if len(columns) > 1:
        raise InputError(f"An image model reads one column, and data.columns has {len(columns)}.")
    last = bool(port.shape) and port.shape[3] in (1, 3) and port.shape[1] not in (1, 3)
    grey = bool(port.shape) and port.shape[3 if last else 1] == 1
    recipe = image_recipe(setup.folder, uri).but(grey=grey, channels_last=last)
    if port.dtype.kind != "f" and (set(recipe.scale), set(recipe.shift)) != ({1}, {0}):
        raise InputError(
            f"{uri} takes pixels as {port.dtype}, and its preprocessor config scales them to fractions. "
            "Set do_rescale and do_normalize to false there."
        )
    return setup.resolved.but(inputs={port.name: columns}, image=recipe)


IMAGE: Stage[Encoder] = Stage(_resolve, ImageEncoder, IMAGE_FILES)
