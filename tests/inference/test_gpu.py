"""Tests marked gpu need a real one. The others run the GPU's code paths on CPU sessions."""

import numpy as np
import onnxruntime
import pytest

from tests.support.cuda.pretend import PretendGpu
from tests.support.models import text_model, write_texts
from wattrun.energy.meters import visible_gpus
from wattrun.errors import FatalError, InputError, WattrunError
from wattrun.inference.providers import Cuda
from wattrun.inference.waiting import waiting_note
from wattrun.store.records.results import ShardResult

HAS_CUDA = Cuda.name in onnxruntime.get_available_providers() and bool(visible_gpus())


@pytest.fixture
def texts(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 1000)
    return lambda **settings: job(model, data, **settings)


@pytest.fixture
def pretend():
    return PretendGpu(gpus=2)


def assert_same(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found.column("embedding"), expected.column("embedding"), atol=tolerance)


@pytest.mark.skipif(HAS_CUDA, reason="this machine can run CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_run_that_asked_for_a_gpu_never_falls_back_to_the_cpu(texts):
    with pytest.raises(FatalError, match="could only use the CPU"):
        texts().engine(Cuda(1, 1))


def test_every_gpu_gets_batches_of_few_shapes(texts, pretend):
    assert_same(texts(batch_size=50).run(pretend), texts().run())
    assert {gpu for gpu, rows, _ in pretend.batches if rows == 50} == {0, 1}
    assert {width for _, _, width in pretend.batches} == {8, 16, 24, 32}


def test_a_batch_that_does_not_fit_is_halved_and_that_size_is_not_tried_again(texts, pretend):
    pretend.most_rows = 20
    assert_same(texts(batch_size=32).run(pretend), texts().run())
    assert sum(rows > 20 for _, rows, _ in pretend.batches) < 1000 / 32


def test_a_failing_gpu_is_not_blamed_on_the_rows(texts, pretend):
    run = texts(max_rejected_rows=1000)
    with run.engine(pretend) as engine:
        pretend.error = "CUDA failure 700: an illegal memory access was encountered"
        with pytest.raises(WattrunError, match="The GPU failed") as raised:
            run.run_shard(engine, run.shards[0])
    assert not isinstance(raised.value, FatalError)
    assert not len(run.read("rejects"))


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_CUDA, reason="needs an NVIDIA GPU and onnxruntime-gpu")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 0.01), ("int8", 0.05), ("auto", 0.05)])
def test_cuda_agrees_with_the_cpu(texts, precision, tolerance):
    outcome = texts(precision=precision).run(Cuda(2, len(visible_gpus())))
    assert outcome.results[0].provider == Cuda.name
    assert_same(outcome, texts().run(), tolerance)


@pytest.mark.parametrize(
    ("error", "lasting"), [("CUDNN_FE failure 11: HEURISTIC_QUERY_FAILED", False), ("cuDNN is unavailable", True)]
)
def test_a_fault_in_cudnn_is_the_gpus(texts, pretend, error, lasting):
    run = texts(max_rejected_rows=1000)
    with run.engine(pretend) as engine:
        pretend.error = error
        with pytest.raises(WattrunError, match="GPU") as raised:
            run.run_shard(engine, run.shards[0])
    assert isinstance(raised.value, FatalError) == lasting


def test_a_graph_that_the_gpu_leaves_to_the_cpu_is_reported_as_a_cpus(texts, pretend):
    pretend.lacks = ["MatMul"]
    assert {result.provider for result in texts().run(pretend).results} == {"CPUExecutionProvider"}
    with pytest.raises(InputError, match="no GPU code for the model's MatMul"):
        texts(device="gpu").run(pretend)


@pytest.mark.parametrize(("precision", "use_tf32"), [("fp32", "0"), ("tf32", "1"), ("fp16", "1")])
def test_tf32_is_off_for_fp32_only(texts, pretend, precision, use_tf32):
    assert texts(precision=precision).run(pretend).results[0].precision == precision
    assert pretend.loads[-1]["use_tf32"] == use_tf32


def test_a_gpu_that_mostly_waited_says_for_what():
    def shards(busy):
        return [ShardResult(rows=9, provider=Cuda.name, precision="fp16", gpu_busy=busy, slowest_step="encoding")] * 2

    assert waiting_note(shards(0.8)) is None
    assert "busy for 20% of the time, and mostly waited for the CPU" in waiting_note(shards(0.2))
