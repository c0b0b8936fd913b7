"""What the real CUDA provider does with wattrun's graphs, over stand-in libraries. This installs onnxruntime-gpu."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from uv import find_uv_bin

from scripts.airflow_env import CHECKOUT
from tests.support.models import write_texts
from tests.support.skl2onnx import to_onnx
from wattrun.inference.precision.runnable import Graphs

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.timeout(900),
    pytest.mark.xdist_group("cuda"),
    pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc"),
]


@pytest.fixture(scope="module")
def look(tmp_path_factory):
    runtime, cuda = tmp_path_factory.mktemp("runtime"), tmp_path_factory.mktemp("cuda")
    for package, folder in {"onnxruntime-gpu": runtime, "nvidia-cuda-runtime==13.*": cuda}.items():
        options = ["--quiet", "--no-deps", "--python", sys.executable, "--target", folder]
        subprocess.run([find_uv_bin(), "pip", "install", *options, package], check=True)

    def look(*graphs):
        command = [sys.executable, "-m", "tests.support.cuda.standin", cuda / "nvidia/cu13/include", *graphs]
        printed = subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | {"PYTHONPATH": str(runtime)})
        return json.loads(printed.splitlines()[-1])

    return look


def test_minilm_in_fp16_takes_half_the_launches_and_only_its_embeddings_come_back(look, job, tmp_path):
    run = job("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", write_texts(tmp_path / "t.parquet", 64), precision="fp16")
    [variant] = run.prepare("gpu").variants
    published, ours = look(run.workload.folder / "model.onnx", Graphs(run.store).fetch(variant.graph))
    print({name: (published[name], ours[name]) for name in ("launches", "bytes_to_host")}, len(ours["on_the_gpu"]))
    assert (published["bytes_to_host"], ours["bytes_to_host"]) == (8 * 64 * 384 * 4, 8 * 384 * 4)
    assert ours["launches"] <= published["launches"] / 2
    assert (ours["left_to_the_cpu"], ours["on_the_gpu"].count("Attention")) == (None, 6)


def test_a_forest_is_seen_to_run_on_the_cpu(look, tmp_path):
    from sklearn.ensemble import RandomForestRegressor

    rows = np.random.default_rng(0).random((50, 4), np.float32)
    onnx.save(to_onnx(RandomForestRegressor(3).fit(rows, rows[:, 0]), rows[:1]), tmp_path / "forest.onnx")
    assert look(tmp_path / "forest.onnx")[0]["left_to_the_cpu"] == "TreeEnsembleRegressor"
