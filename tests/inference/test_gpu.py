"""Tests marked gpu need a real one. The others run the GPU's code paths on CPU sessions."""

import numpy as np
import onnxruntime
import pytest

from tests.support.models import text_model, write_texts
from wattrun.energy.meters import visible_gpus
from wattrun.errors import FatalError, WattrunError
from wattrun.inference import loaded, session
from wattrun.inference.engine import Hardware
from wattrun.inference.providers import Cuda, Provider

HAS_CUDA = Cuda.name in onnxruntime.get_available_providers() and bool(visible_gpus())
TWO_GPUS = Hardware(2, ("GPU-a", "GPU-b"))


@pytest.fixture
def texts(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 1000)
    return lambda **settings: job(model, data, **settings)


@pytest.fixture
def pretend(monkeypatch):
    class PretendGpu(session.Session):
        batches, most_rows, failure = [], 10**6, None

        def __init__(self, graph, name, provider, device):
            super().__init__(graph, name, Provider(1))
            self.gpu = device if isinstance(provider, Cuda) else None

        def run(self, feeds, outputs):
            if self.gpu is not None:
                self.batches.append((self.gpu, *feeds["input_ids"].shape))
                if self.failure or len(feeds["input_ids"]) > self.most_rows:
                    raise RuntimeError(self.failure or "Failed to allocate memory for requested buffer of size 9")
            return super().run(feeds, outputs)

    monkeypatch.setattr(loaded, "Session", PretendGpu)
    return PretendGpu


def assert_same(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found.column("embedding"), expected.column("embedding"), atol=tolerance)


@pytest.mark.skipif(HAS_CUDA, reason="this machine can run CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_run_that_asked_for_a_gpu_never_falls_back_to_the_cpu(texts):
    with pytest.raises(FatalError, match="could only use the CPU"):
        texts().engine(Hardware(1, ("GPU-a",)))


def test_every_gpu_gets_batches_of_few_shapes(texts, pretend):
    assert_same(texts(batch_size=50).run(TWO_GPUS), texts().run())
    assert {gpu for gpu, rows, _ in pretend.batches if rows == 50} == {0, 1}
    assert {width for _, _, width in pretend.batches} == {8, 16, 24, 32}


def test_a_batch_that_does_not_fit_is_halved_and_that_size_is_not_tried_again(texts, pretend):
    pretend.most_rows = 20
    assert_same(texts(batch_size=32).run(TWO_GPUS), texts().run())
    assert sum(rows > 20 for _, rows, _ in pretend.batches) < 1000 / 32


def test_a_failing_gpu_is_not_blamed_on_the_rows(texts, pretend):
    run = texts(max_rejected_rows=1000)
    with run.engine(TWO_GPUS) as engine:
        pretend.failure = "CUDA failure 700: an illegal memory access was encountered"
        with pytest.raises(WattrunError, match="The GPU failed") as raised:
            run.run_shard(engine, run.shards[0])
    assert not isinstance(raised.value, FatalError)
    assert not len(run.read("rejects"))


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_CUDA, reason="needs an NVIDIA GPU and onnxruntime-gpu")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 0.01), ("int8", 0.05), ("auto", 0.05)])
def test_cuda_agrees_with_the_cpu(texts, precision, tolerance):
    outcome = texts(precision=precision).run(Hardware(2, tuple(visible_gpus())))
    assert outcome.results[0].provider == Cuda.name
    assert_same(outcome, texts().run(), tolerance)
