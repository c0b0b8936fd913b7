"""Put together the encoder and decoder that the settings ask for."""

from collections.abc import Sequence
from pathlib import Path

from wattrun.inference.session import CUDA, Session
from wattrun.inference.tasks import decoders as outputs
from wattrun.inference.tasks.base import Decoder, Encoder
from wattrun.inference.tasks.encoders.columns import TensorEncoder
from wattrun.inference.tasks.encoders.text import TextEncoder
from wattrun.inference.tasks.processor import Processor
from wattrun.models.files import PROCESSOR
from wattrun.spec.sections.inference import DataSpec, ModelSpec

GPU_TOKEN_STEP = 8
"""Few distinct shapes keep CUDA's plans and arena small, and tensor cores want multiples of 8."""


def choose_task(
    folder: Path, model: ModelSpec, data: DataSpec, columns: Sequence[str], session: Session
) -> tuple[Encoder, Decoder]:
    own = Processor(folder / PROCESSOR, model.processor) if model.processor else None
    encoder = (own and own.encoder(session.inputs)) or _encoder(folder, model, data, columns, session)
    return encoder, (own and own.decoder(session.outputs)) or _decoder(folder, model, session)


def _encoder(folder: Path, model: ModelSpec, data: DataSpec, columns: Sequence[str], session: Session) -> Encoder:
    if model.task.startswith("text"):
        return TextEncoder(folder, model, session.inputs, columns, GPU_TOKEN_STEP if session.provider == CUDA else 1)
    if model.task == "image-classification":
        from wattrun.inference.tasks.encoders.images import ImageEncoder

        return ImageEncoder(folder, model, session.inputs)
    return TensorEncoder(session.inputs, columns, named=bool(data.columns), gaps=data.missing == "nan")


def _decoder(folder: Path, model: ModelSpec, session: Session) -> Decoder:
    if model.task == "text-embedding":
        return outputs.embeddings(folder, model, session.outputs)
    if model.task.endswith("classification"):
        return outputs.labels(folder, session.outputs)
    return outputs.plain_columns(session.outputs, tabular=model.task == "tabular")
