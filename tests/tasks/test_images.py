import io
import json
import struct
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps

from tests.support.models import FLOAT, node, save_model, write_json, write_parquet
from wattrun.errors import InputError
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.providers import Provider
from wattrun.models.images import image_recipe

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def corner_model(folder, channels_last=False, **config):
    """The logits are the channels of the top left pixel."""
    shape, axes = (["n", 8, 8, 3], [1, 2]) if channels_last else (["n", 3, 8, 8], [2, 3])
    nodes = [node("Slice", ["pixels", "zeros", "ones", "axes"], ["corner"]), node("Flatten", ["corner"], ["logits"])]
    weights = {"zeros": [0, 0], "ones": [1, 1], "axes": axes}
    model = save_model(folder, nodes, {"pixels": (FLOAT, shape)}, {"logits": (FLOAT, ["n", 3])}, weights)
    (folder / "config.json").write_text(json.dumps({"id2label": {"0": "red", "1": "green", "2": "blue"}}))
    config = {"size": 8, "image_mean": [0.5, 0.5, 0.4], "image_std": [0.5] * 3} | config
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return model


def stripes(*colours):
    return Image.fromarray(np.uint8([colours])).resize((32 * len(colours), 32), Image.Resampling.NEAREST)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.mark.parametrize("channels_last", [False, True])
def test_every_colour_mode_and_rotation_is_seen_as_a_viewer_shows_it(job, tmp_path, photos, channels_last):
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    stripes(RED, GREEN).save(photos / "a.JPG", exif=upside_down)
    stripes(RED).convert("CMYK").save(photos / "b.jpg")
    stripes(GREEN).convert("RGBA").save(photos / "c.png")
    stripes(BLUE).convert("P").save(photos / "d.gif")
    Image.new("L", (5, 9), 128).save(photos / "e.png")
    Image.new("I;16", (5, 9), 128 << 8).save(photos / "f.png")
    (photos / "labels.csv").write_text("not an image")
    outcome = job(corner_model(tmp_path / "m", channels_last), photos, task="image-classification").run()
    assert outcome.column("source") == ["a.JPG", "b.jpg", "c.png", "d.gif", "e.png", "f.png"]
    assert outcome.column("label") == ["green", "red", "green", "blue", "blue", "blue"]
    assert outcome.column("score")[4:] == pytest.approx([np.exp(0.2) / (2 + np.exp(0.2))] * 2, abs=1e-6)


@pytest.mark.parametrize(
    ("config", "label"),
    [
        ({}, "red"),
        ({"size": {"shortest_edge": 8}, "crop_size": 8, "resample": 0}, "green"),
        ({"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 0.875}, "green"),
        ({"do_flip_channel_order": True}, "blue"),
    ],
)
def test_the_preprocessor_config_decides_what_the_model_sees(job, tmp_path, config, label):
    stripes(RED, GREEN, BLUE).save(content := io.BytesIO(), "PNG")
    data = write_parquet(tmp_path / "t.parquet", {"id": [1], "image": [{"bytes": content.getvalue(), "path": "x"}]})
    outcome = job(corner_model(tmp_path / "m", **config), data, task="image-classification", id="id").run()
    assert outcome.column("label") == [label]


def test_broken_and_enormous_images_are_rejected_alone(job, tmp_path, photos):
    stripes(RED, GREEN).save(photos / "a.png")
    (photos / "b.png").write_bytes((photos / "a.png").read_bytes()[:60])
    (photos / "c.jpg").write_text("<html>")
    Image.new("1", (12_000, 12_000)).save(photos / "d.png")
    outcome = job(corner_model(tmp_path / "m"), photos, task="image-classification", max_rejected_rows=3).run()
    assert outcome.column("source") == ["a.png"]
    for row, reason in zip(outcome.rejects, ["truncated", "not an image", "over the limit"], strict=True):
        assert reason in row["reason"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"do_pad": True}, "do_pad"),
        ({"image_processor_type": "LevitImageProcessor"}, "LevitImageProcessor"),
        ({"size": {"shortest_edge": 8, "longest_edge": 12}}, "longest_edge"),
        ({"image_mean": None}, "lacks 'image_mean'"),
    ],
)
def test_a_step_that_is_unknown_or_not_built_in_is_refused(job, tmp_path, photos, config, message):
    stripes(RED).save(photos / "a.png")
    with pytest.raises(InputError, match=message):
        job(corner_model(tmp_path / "m", **config), photos, task="image-classification").preflight()


@pytest.mark.parametrize(
    ("named", "model_type", "expected"),
    [
        ("ViTFeatureExtractor", "", {"resize": (32, 32), "resample": "bilinear", "crop": None, "shift": [-1]}),
        (None, "swin", {"resize": (32, 32), "shift": [-1]}),
        ("DeiTImageProcessorFast", "", {"resample": "bicubic", "crop": (224, 224)}),
        ("CLIPImageProcessor", "", {"resize": 32, "shift": pytest.approx([-1.7923, -1.7521, -1.4802], abs=1e-4)}),
        ("ConvNextImageProcessor", "", {"resize": 36, "resample": "bicubic", "crop": (32, 32)}),
        ("MobileViTImageProcessor", "", {"flip_channels": True, "shift": [0]}),
    ],
)
def test_what_a_config_leaves_out_comes_from_its_class(tmp_path, named, model_type, expected):
    write_json(tmp_path / "preprocessor_config.json", {"image_processor_type": named, "size": 32})
    write_json(tmp_path / "config.json", {"model_type": model_type})
    assert image_recipe(tmp_path, "m").model_dump(include=set(expected)) == expected


@pytest.mark.parametrize("samples", ["f4", "i4"])
def test_samples_of_no_known_range_are_rejected(job, tmp_path, photos, samples):
    stripes(RED).save(photos / "a.tif")
    Image.fromarray(np.ones((8, 8), samples)).save(photos / "b.tif")
    outcome = job(corner_model(tmp_path / "m"), photos, task="image-classification", max_rejected_rows=1).run()
    assert outcome.column("source") == ["a.tif"]
    assert "no known range" in outcome.rejects[0]["reason"]


def test_an_odd_exif_tag_does_not_stop_a_photo_from_being_turned(job, tmp_path, photos):
    tags = struct.pack("<H" + "HHII" * 2, 2, 0x0112, 3, 1, 3, 0x0128, 2, 2, ord("2"))  # The second should be a number.
    stripes(RED, GREEN).save(photos / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags + bytes(4))
    assert job(corner_model(tmp_path / "m"), photos, task="image-classification").run().column("label") == ["green"]


@pytest.mark.parametrize(("kind", "reduced"), [("JPEG", False), ("JPEG", True), ("TIFF", False), ("PNG", False)])
def test_raw_pixels_are_upright_in_every_orientation(job, tmp_path, photos, kind, reduced):
    stripes(RED).save(photos / "a.png")
    workload = job(corner_model(tmp_path / "m"), photos, task="image-classification").workload
    model = LoadedModel(workload, Provider(1))
    encoder = model.task.encoder(replace(model.setup, raw_pixels=True, reduced_jpeg=reduced))
    photo = Image.fromarray(np.uint8([[RED, GREEN], [BLUE, (0, 0, 0)]])).resize((256, 128), Image.Resampling.BILINEAR)
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        photo.save(content := io.BytesIO(), kind, exif=exif)
        found = encoder(pa.table({"image": [content.getvalue()]})).feeds(np.array([0]))["pixels"][0]
        upright = ImageOps.exif_transpose(Image.open(content)).resize((8, 8), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(found.astype(int), np.asarray(upright), atol=12 if reduced else 0)


def test_an_images_embedding_is_its_pooled_output_as_it_is(job, tmp_path, photos):
    stripes(RED).save(photos / "a.png")
    corner_model(tmp_path / "m")
    nodes = [node("Identity", ["x"], ["last_hidden_state"]), node("GlobalAveragePool", ["x"], ["pooler_output"])]
    outputs = {"last_hidden_state": (FLOAT, ["n", 3, 8, 8]), "pooler_output": (FLOAT, ["n", 3, 1, 1])}
    model = save_model(tmp_path / "m", nodes, {"x": (FLOAT, ["n", 3, 8, 8])}, outputs)
    outcome = job(model, photos, task="image-embedding").run()
    assert outcome.column("embedding") == [pytest.approx([1, -1, -0.8])]
    with pytest.raises(InputError, match="not one score for each class"):
        job(model, photos, task="image-classification", output="last_hidden_state").preflight()
