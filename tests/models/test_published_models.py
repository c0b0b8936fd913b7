"""Published models, run by the command from their `hf://` names, agree with their own libraries.

These download models, and uv installs PyTorch. `-s` shows the figures, and WATTRUN_TEST_STORE keeps the exports.
"""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import spearmanr
from uv import find_uv_bin

from tests.support.experiments import output_of, run_summary, wattrun, write_experiment
from tests.support.models import write_json, write_parquet
from wattrun.cli.export import export
from wattrun.models.export import SCRIPT

pytestmark = [pytest.mark.opt_in, pytest.mark.timeout(1800), pytest.mark.xdist_group("published_models")]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "A warm, funny and unexpectedly moving film.",
    "Two hours that I will never get back.",
    "It is not bad, but it is not good either",
    "Très décevant 😞",
    "",
    "The plot goes round and round. " * 100,
]
QUESTIONS = ["Is the film any good?", "How long is it?", "Is it bad?", "Any good?", "What?", "What is the plot?"]


@pytest.fixture(scope="module")
def reference():
    """Calls a function of reference.py. One process serves all, since PyTorch is slow to import."""
    subprocess.run([find_uv_bin(), "--quiet", "sync", "--script", SCRIPT], check=True)
    python = subprocess.check_output([find_uv_bin(), "python", "find", "--script", SCRIPT], text=True).strip()
    command = [python, Path(__file__).with_name("reference.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(*function_and_arguments):
            print(json.dumps(function_and_arguments), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return os.environ.get("WATTRUN_TEST_STORE") or str(tmp_path_factory.mktemp("store"))


@pytest.fixture
def run(tmp_path, store):
    """The output for a folder of images, or for columns."""

    def call(uri, task, data, **settings):
        if not Path(uri).is_dir():  # Ahead of the run, which would not have time to install PyTorch.
            export(f"hf://{uri}", store=store)
        if isinstance(data, dict):
            data = {"uri": str(write_parquet(tmp_path / "t.parquet", data)), "columns": list(data)}
        model = {"uri": uri if Path(uri).is_dir() else f"hf://{uri}", "task": task, **settings}
        experiment = {"name": "published", "store": store, "model": model, "data": data}
        return output_of(run_summary(write_experiment(tmp_path, experiment))).to_pydict()

    return call


@pytest.fixture
def photos(tmp_path):
    """scikit-learn's two photographs, also cropped, turned and in other colour modes."""
    from sklearn import datasets

    folder = tmp_path / "photos"
    folder.mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    for path in Path(datasets.__file__).with_name("images").glob("*.jpg"):
        shutil.copy(path, folder)
        with Image.open(path) as image:
            image.crop((101, 0, 400, 427)).save(folder / f"{path.stem}-tall.png")
            image.rotate(90, expand=True).save(folder / f"{path.stem}-turned.jpg", exif=turned)
            for mode, suffix in [("L", "jpg"), ("CMYK", "jpg"), ("RGBA", "png")]:
                image.convert(mode).save(folder / f"{path.stem}-{mode}.{suffix}")
    return sorted(map(str, folder.iterdir()))


def assert_close(found, expected, limit=1e-4):
    print(f"\n{len(found)} rows, largest difference {np.abs(np.subtract(found, expected)).max():.1g}")
    np.testing.assert_allclose(found, expected, atol=limit)


def assert_same_classes(output, expected):
    assert output["label"] == [row["label"] for row in expected]
    assert_close(output["score"], [row["score"] for row in expected])


@pytest.mark.parametrize("uri", ["Xenova/all-MiniLM-L6-v2/onnx/model.onnx", MINILM])
def test_texts_of_10_to_1000_tokens_are_embedded_as_sentence_transformers_does_it(run, reference, uri):
    words = ("The baker kneads the dough and warms the oven . " * 22 + "The rocket lifts a satellite . " * 130).split()
    texts = [" ".join(words[:count]) for count in (8, 30, 100, 126, 200, 230, 254, 300, 510, 700, 1000)] + TEXTS
    found = run(uri, "text-embedding", {"text": texts})["embedding"]
    expected = reference("embeddings", MINILM, texts)
    assert_close(found, expected)
    assert np.einsum("rd,rd->r", found, expected).min() > 0.9999


def test_a_dense_layer_and_a_default_prompt_survive_the_export(run, reference, tmp_path):
    expected = reference("with_dense_layer", MINILM, str(tmp_path / "m"), TEXTS)
    assert_close(run(str(tmp_path / "m"), "text-embedding", {"text": TEXTS})["embedding"], expected)


@pytest.mark.parametrize(
    ("model", "prompt"), [(MINILM, ""), (MINILM.replace("L6", "L12"), ""), ("intfloat/e5-small-v2", "query: ")]
)
def test_the_spearman_on_sts_b_is_that_of_sentence_transformers(run, reference, model, prompt):
    if not (file := os.environ.get("WATTRUN_TEST_STSB")):
        pytest.skip("set WATTRUN_TEST_STSB to data/stsb-en-dev.csv from PhilipMay/stsb-multi-mt")
    with Path(file).open(newline="") as stream:
        first, second, gold = map(list, zip(*csv.reader(stream), strict=True))
    found = run(model, "text-similarity", {"first": first, "second": second}, prompt=prompt)["score"]
    expected = reference("cosines", model, first, second, prompt)
    ours, theirs = (spearmanr(scores, np.float64(gold)).statistic for scores in (found, expected))
    print(f"\n{model}: Spearman {ours:.5f}, and {theirs:.5f} from sentence-transformers")
    assert_close(found, expected)
    assert ours == pytest.approx(theirs, abs=0.002)


def test_a_text_classifier_agrees_with_transformers(run, reference):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    assert_same_classes(run(model, "text-classification", {"text": TEXTS}), reference("text_classes", model, TEXTS))


def test_a_reranker_agrees_with_cross_encoder(run, reference):
    model = "cross-encoder/ms-marco-MiniLM-L6-v2"
    expected = reference("relevance", model, list(zip(QUESTIONS, TEXTS, strict=True)))
    assert_close(run(model, "rerank", {"query": QUESTIONS, "passage": TEXTS})["score"], expected)


@pytest.mark.parametrize("model", ["microsoft/resnet-50", "timm/resnet18.a1_in1k"])
def test_an_image_classifier_agrees_with_its_library(run, reference, photos, model):
    output = run(model, "image-classification", str(Path(photos[0]).parent))
    assert_same_classes(output, reference("image_classes", model, photos))


@pytest.mark.parametrize("model", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_image_embeddings_agree_with_transformers(run, reference, photos, model):
    output = run(model, "image-embedding", str(Path(photos[0]).parent))
    assert_close(output["embedding"], reference("image_embeddings", model, photos), 1e-3)


def test_clip_is_exported_for_its_images(run, reference, photos, tmp_path):
    expected = reference("tiny_clip", str(tmp_path / "m"), photos)
    assert_close(run(str(tmp_path / "m"), "image-embedding", str(Path(photos[0]).parent))["embedding"], expected)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "it is a GPT2LMHeadModel"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "custom code"),
        ({"model_type": "bert", "num_hidden_layers": 1, "vocab_size": 4}, "its weights lack embeddings"),
    ],
)
def test_a_model_that_cannot_be_exported_faithfully_is_refused(tmp_path, config, message):
    write_json(tmp_path / "m/config.json", config)
    (tmp_path / "m/model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    refusal = wattrun("export", tmp_path / "m")
    assert refusal.returncode == 2
    assert message in " ".join(refusal.stderr.split())
