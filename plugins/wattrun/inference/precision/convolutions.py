"""Run a convolutional network in 8 bits, through ONNX Runtime's own quantiser."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import onnx

from wattrun.inference.graphs.graph import Graph
from wattrun.inference.session import Feeds

MOST_IMAGES = 64
LEFT_IN_FP32 = (0, 1 / 4)
"""The shares of the convolutions, earliest first, that one attempt after another leaves as they were."""


def is_convolutional(graph: Graph) -> bool:
    kinds = [node.op_type for node in graph.nodes()]
    return kinds.count("Conv") > kinds.count("MatMul") + kinds.count("Gemm")


def int8_convolutions(graph: Graph, calibration: Sequence[Feeds]) -> Iterator[bytes]:
    """The quickest conversion first, and then a more careful one."""
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory(prefix="wattrun-") as folder:
        plain, converted = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph.model(), plain)
        quantization.quant_pre_process(plain, plain, skip_symbolic_shape=True)  # Folds batch normalisation.
        model = onnx.load(plain)
        for number, node in enumerate(model.graph.node):
            node.name = str(number)
        onnx.save(model, plain)
        starts = [number for number, node in enumerate(model.graph.node) if node.op_type == "Conv"]
        for share in LEFT_IN_FP32:
            feeds = iter(calibration[:: len(calibration) // (MOST_IMAGES + 1) + 1])
            quantization.quantize_static(
                plain,
                converted,
                SimpleNamespace(get_next=lambda feeds=feeds: next(feeds, None)),
                op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "MaxPool", "Concat"],
                nodes_to_exclude=[str(number) for number in range(starts[int(share * len(starts))])],
                per_channel=True,
                reduce_range=True,  # 7-bit weights, which a CPU without VNNI cannot saturate.
                activation_type=quantization.QuantType.QUInt8,
                calibration_providers=["CPUExecutionProvider"],
                calibration_cache_path=Path(folder, "ranges.json"),
            )
            yield converted.read_bytes()
