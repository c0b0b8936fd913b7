"""What the configs of transformers and timm say about preparing an image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wattrun.errors import InputError
from wattrun.models.configs import IMAGE_FILES, read_config
from wattrun.store.records.models import ImageRecipe, Size

_STEPS = {"do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb", "do_flip_channel_order"}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_BICUBIC, _CROPS, _BY_EDGE = {"resample": 3}, {"do_center_crop": True, "crop_size": 224}, {"default_to_square": False}

_ANY_CLASS = {"do_resize": True, "resample": 2, "do_rescale": True, "rescale_factor": 1 / 255, "do_normalize": True}
_CLASSES: dict[str, Mapping[str, Any]] = {
    "ViT": {"size": 224, **_HALVES},
    "Beit": {"size": 224, "crop_size": 224, **_BICUBIC, **_HALVES},
    "DeiT": {"size": 256, **_BICUBIC, **_CROPS, **_HALVES},
    "Siglip": {"size": 224, **_BICUBIC, **_HALVES},
    "DINOv3ViT": {"size": 224, **_IMAGENET},
    "Blip": {"size": 384, **_BICUBIC, **_CLIP},
    "ConvNext": {"size": 384, "crop_pct": 224 / 256, **_BY_EDGE, **_BICUBIC, **_HALVES},
    "MobileViT": {"size": 224, **_BY_EDGE, **_BICUBIC, **_CROPS}
    | {"crop_size": 256, "do_normalize": False, "do_flip_channel_order": True},
    **{name: {"size": 224, **_BY_EDGE, **_BICUBIC, **_CROPS, **_CLIP} for name in ("CLIP", "ChineseCLIP", "Bit")},
    **{name: {"size": 256, **_BY_EDGE, **_CROPS, **_HALVES} for name in ("MobileNetV1", "MobileNetV2")},
}
"""A config states only what differs from its class in transformers."""

_MODEL_TYPES = {
    **{name.lower(): name for name in _CLASSES},
    **dict.fromkeys(["swin", "swinv2", "swiftformer", "vitmae", "vitmsn"], "ViT"),
    **dict.fromkeys(["resnet", "regnet", "cvt", "convnextv2"], "ConvNext"),
    **dict.fromkeys(["dinov2", "focalnet"], "Bit"),
    "data2vec-vision": "Beit",
    "mobilevitv2": "MobileViT",
}


def image_recipe(folder: Path, uri: str) -> ImageRecipe:
    config, model = (read_config(folder, name) for name in IMAGE_FILES)
    try:
        if config:
            return _from_transformers(_with_defaults(config, model.get("model_type", ""), uri), uri)
        if timm := model.get("pretrained_cfg"):
            return _from_timm(timm, uri)
    except KeyError as error:
        raise InputError(f"The preprocessor config of {uri} lacks {error}. Add it, or use a model.processor.") from None
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"The preprocessor config of {uri} has a value that cannot be used: {error}") from None
    raise InputError(
        f"There is no preprocessor_config.json beside {uri}, so its image size and scaling are unknown. "
        "Add one with size, image_mean and image_std, or use a model.processor."
    )


def _with_defaults(config: Mapping[str, Any], model_type: str, uri: str) -> dict[str, Any]:
    stated = {key: value for key, value in config.items() if value is not None}
    named = stated.get("image_processor_type") or stated.get("feature_extractor_type") or ""
    kind = named.partition("ImageProcessor")[0].removesuffix("FeatureExtractor")
    kind = kind or _MODEL_TYPES.get(model_type.replace("_", ""))
    if not kind:
        return _ANY_CLASS | {"do_center_crop": "crop_size" in stated} | stated
    if kind not in _CLASSES:
        raise _not_built_in(uri, named)
    return {**_ANY_CLASS, **_CLASSES[kind], **stated}


def _from_transformers(config: Mapping[str, Any], uri: str) -> ImageRecipe:
    if unknown := [key for key, on in config.items() if key.startswith("do_") and on and key not in _STEPS]:
        raise _not_built_in(uri, unknown[0])
    resize = _size(config["size"], config.get("default_to_square", True)) if config["do_resize"] else None
    crop = _size(config["crop_size"], True) if config.get("do_center_crop") else None
    if isinstance(resize, int) and (share := config.get("crop_pct")):  # ConvNeXt's rule.
        resize, crop = (int(resize / share), (resize, resize)) if resize < 384 else ((resize, resize), None)
    mean, deviation = (config["image_mean"], config["image_std"]) if config["do_normalize"] else (0, 1)
    return ImageRecipe(
        resize=resize,
        resample=Image.Resampling(config["resample"]).name.lower(),
        crop=(crop, crop) if isinstance(crop, int) else crop,
        flip_channels=bool(config.get("do_flip_channel_order")),
        **_scaling(config["rescale_factor"] if config["do_rescale"] else 1, mean, deviation),
    )


def _from_timm(config: Mapping[str, Any], uri: str) -> ImageRecipe:
    _, height, width = config["input_size"]
    scaled, mode = (int(width / config["crop_pct"]), int(height / config["crop_pct"])), config.get("crop_mode")
    if mode == "border" or (mode != "squash" and width != height):
        raise _not_built_in(uri, f"a {mode or 'center'} crop to {width} x {height}")
    return ImageRecipe(
        resize=scaled if mode == "squash" else scaled[0],
        resample=Image.Resampling[config["interpolation"].upper()].name.lower(),
        crop=(width, height),
        round_crop=True,
        **_scaling(1 / 255, config["mean"], config["std"]),
    )


def _size(stated: Any, square: bool) -> Size | int:
    match stated:
        case {"shortest_edge": int(edge), **rest} if not any(rest.values()):
            return edge
        case {"width": int(width), "height": int(height)} | [int(height), int(width)]:
            return width, height
        case int(edge):
            return (edge, edge) if square else edge
    raise ValueError(f"a size of {stated}. Resize in a model.processor.")


def _scaling(factor: float, mean: Any, deviation: Any) -> dict[str, Any]:
    means, deviations = (np.ravel(values).tolist() for values in np.broadcast_arrays(mean, deviation))
    return {
        "scale": [factor / deviation for deviation in deviations],
        "shift": [-mean / deviation for mean, deviation in zip(means, deviations, strict=True)],
    }


def _not_built_in(uri: str, step: str) -> InputError:
    return InputError(f"{uri} prepares images with {step}, which is not built in. Do that in a model.processor.")
