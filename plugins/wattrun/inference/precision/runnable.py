"""A model's variants: where their graphs are kept, and how one is made ready to run."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from wattrun.errors import FatalError
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.inference.predictor import Predictor
from wattrun.inference.session import Session
from wattrun.inference.tasks.base import Encoder
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.results import Variant


@dataclass(frozen=True)
class Graphs:
    """The store's converted graphs, each named by its content."""

    store: Store

    def __truediv__(self, name: str) -> Location:
        return self.store.root / f"_conversions/{name}"

    def save(self, graph: bytes) -> str:
        name = f"{hashlib.sha256(graph).hexdigest()}.onnx"
        if not (self / name).exists():
            with (self / name).writing() as stream:
                stream.write(graph)
        return name

    def fetch(self, name: str) -> Path | bytes:
        if not (place := self / name).exists():
            raise FatalError(f"The converted model {place.uri} is gone from the store. Start the run again from plan.")
        return Path(place.uri) if place.is_local else place.read_bytes()


@dataclass(frozen=True)
class Runnable:
    encoder: Encoder
    predictor: Predictor
    first: EncodedChunk
    """Some rows that are known to run."""

    @classmethod
    def own(cls, model: LoadedModel) -> Self:
        return cls(model.encoder, model.predictor, model.first)

    @classmethod
    def of(cls, model: LoadedModel, variant: Variant, graph: Path | bytes | None) -> Self:
        provider, own = model.provider.at(variant.precision), model.predictor
        sessions = [Session(graph or model.graph, model.spec.uri, provider, each) for each in range(provider.devices)]
        # Padding changes the last bits of a sum, and rounding to 8 bits can turn that into a visible difference.
        pads = own.constraints.pads and (variant.precision != "int8" or provider.offloads)
        predictor = Predictor(provider, sessions, own.decoder, replace(own.constraints, pads=pads))
        if (encoder := encoder_of(model, variant)) is model.encoder:
            return cls(encoder, predictor, model.first)
        return cls(encoder, predictor, replace(model.first, encoded=encode(encoder, model.first.chunk).encoded))


def encoder_of(model: LoadedModel, variant: Variant) -> Encoder:
    if not (variant.raw_pixels or variant.reduced_jpeg):
        return model.encoder
    return model.task.encoder(replace(model.setup, raw_pixels=variant.raw_pixels, reduced_jpeg=variant.reduced_jpeg))
