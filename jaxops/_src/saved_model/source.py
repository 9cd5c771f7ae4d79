"""What a SavedModel and a frozen graph both give a `Model`."""

from __future__ import annotations

import abc
import codecs
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.io import messages
from jaxops._src.saved_model.graph import Graph, Node, Tensor
from jaxops._src.saved_model.reading import Library


class TensorDescription(NamedTuple):
    """A shape has `None` for any size, or is `None` for any rank. Strings are of dtype `object`."""

    shape: tuple[int | None, ...] | None
    dtype: np.dtype | None

    @classmethod
    def of(cls, shape: Any, dtype: Any) -> TensorDescription:
        sizes = tuple(n if n >= 0 else None for n in shape) if isinstance(shape, list) else None
        return cls(sizes, dtype)

    def __str__(self) -> str:
        name = "any" if self.dtype is None else self.dtype.name.replace("object", "string")
        return name + ("[...]" if self.shape is None else str(list(self.shape)))


class End(NamedTuple):
    """An input or an output."""

    tensor: Tensor
    description: TensorDescription


class Source(abc.ABC):
    """`inputs` and `outputs` are the ends that serve where the user names none."""

    library: Library
    inputs: Mapping[str, End]
    outputs: Mapping[str, End]
    constants: Mapping[Tensor, np.ndarray] = {}
    """What stands in the place of some tensors: the paths of the assets."""

    @abc.abstractmethod
    def may_read(self, path: str) -> bool: ...

    @abc.abstractmethod
    def initializers(self) -> list[Node]:
        """The nodes among which are those that fill the tables, in order."""

    @abc.abstractmethod
    def with_weights(self, graph: Graph) -> tuple[Graph, dict[str, Any]]:
        """The pruned graph with its trainable constants as `WEIGHT`s, and their values."""

    @abc.abstractmethod
    def restored(self, name: str, blank: Any) -> Any:
        """A variable or a table as it was saved, or else `blank`."""

    @abc.abstractmethod
    def label(self, name: str) -> tuple[str, bool]:
        """What users call a variable or a weight, and whether it is trainable."""

    @abc.abstractmethod
    def save(self, path: str, values: Mapping[str, Any]) -> None: ...


def proto(module: str) -> Any:
    return import_extra(f"tensorboard.compat.proto.{module}_pb2", "saved-model")


def parsed(message_type: Any, data: bytes, is_text: bool) -> Any:
    if not is_text:
        return messages.parsed(message_type, data, "the file")
    text_format = import_extra("google.protobuf.text_format", "saved-model")
    try:
        return text_format.Parse(codecs.decode(data, "utf-8-sig"), message_type())
    except (text_format.ParseError, RecursionError) as error:
        raise ValueError(f"the file is damaged: {str(error)[:200]}") from error
