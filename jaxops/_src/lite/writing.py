"""Makes the bytes of a `.tflite`: of a new graph, or of an old file with other constants."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.lite import container, schema
from jaxops._src.lite.builtins.record import Builtin
from jaxops._src.lite.graph import Graph, Node
from jaxops._src.lite.tensor_info import TensorInfo


class Change(NamedTuple):
    """A new constant in a graph. It takes the place of the tensor `replaces`.

    Where that is `None`, it is a new tensor, for the input `place` of the node at `position`.
    """

    graph: int
    position: int
    place: int
    replaces: int | None
    info: TensorInfo


def from_graph(graph: Graph) -> bytes:
    """The file has the graphs in the order of `graph.family()`."""
    tables, family = schema.generated(), graph.family()
    versions: dict[Builtin, int] = {}
    for part in family:
        for node in part.nodes:
            needed = node.builtin.version_at(part.site(node))
            versions[node.builtin] = max(needed, versions.get(node.builtin, 1))
    buffers = _Buffers([tables.BufferT()])
    subgraphs = [
        tables.SubGraphT(
            name=f"subgraph_{number}" if number else "main",
            tensors=[_tensor(info, buffers) for info in part.tensors],
            operators=[
                _operator(node, [*versions].index(node.builtin), family) for node in part.nodes
            ],
            inputs=list(part.inputs),
            outputs=list(part.outputs),
        )
        for number, part in enumerate(family)
    ]
    inputs = _signature(graph.inputs, graph.input_names, "input")
    outputs = _signature(graph.outputs, graph.output_names, "output")
    model = tables.ModelT(
        version=schema.VERSION,
        description="jaxops",
        operatorCodes=[_operator_code(*each) for each in versions.items()],
        subgraphs=subgraphs,
        buffers=buffers.tables,
        signatureDefs=[tables.SignatureDefT(inputs, outputs, "serving_default")],
    )
    return container.packed(model)


def changed(original: bytes, changes: Iterable[Change]) -> bytes:
    """The file with other constants, and all else as it was."""
    if not (changes := list(changes)):
        return original
    model = container.unpacked(original)
    tensors = [tensor for part in model.subgraphs for tensor in container.items(part.tensors)]
    owners = collections.Counter(each.buffer for each in tensors + (model.metadata or []))
    for number, position, place, index, info in changes:
        part = model.subgraphs[number]
        tensor = _tensor(info, made := _Buffers([None]))
        if index is None:
            inputs = part.operators[position].inputs = list(part.operators[position].inputs)
            inputs[place], index = len(part.tensors), len(part.tensors)
            part.tensors.append(tensor)
            tensor.buffer = 0
        kept = part.tensors[index]
        kept.quantization = tensor.quantization or kept.quantization
        # A converter stores equal constants once, and they are equal no longer.
        if owners[kept.buffer] > 1 or not kept.buffer:
            owners[kept.buffer] -= 1
            kept.buffer = len(model.buffers)
            model.buffers.append(None)
        model.buffers[kept.buffer] = made.tables[1]
    return container.with_attachments(container.packed(model), original)


def _signature(indices: Sequence[int], names: Sequence[str], role: str) -> list[Any]:
    names = names or [f"{role}_{place}" for place in range(len(indices))]
    return list(map(schema.generated().TensorMapT, names, indices))


class _Buffers:
    """Stores equal data once."""

    def __init__(self, tables: list[Any]) -> None:
        self.tables = tables
        self._places: dict[bytes, int] = {}

    def place_of(self, data: bytes) -> int:
        if data not in self._places:
            self._places[data] = len(self.tables)
            self.tables.append(schema.generated().BufferT(data=np.frombuffer(data, np.uint8)))
        return self._places[data]


def _bytes_of(info: TensorInfo, constant: np.ndarray) -> bytes:
    values = constant.ravel()[info.sparsity.positions] if info.sparsity else constant.ravel()
    if info.type == "int4":
        halves = np.pad(values, (0, len(values) % 2)).astype(np.uint8) & 15
        return (halves[::2] | halves[1::2] << 4).tobytes()
    return values.astype(info.dtype.newbyteorder("<")).tobytes()


def _tensor(info: TensorInfo, buffers: _Buffers) -> Any:
    tables, shape = schema.generated(), list(info.shape)
    kind = schema.value_in("TensorType", info.type.upper())
    tensor = tables.TensorT(shape, kind, name=info.name, isVariable=info.is_variable, hasRank=True)
    if info.open_axes:
        tensor.shapeSignature = [
            -1 if axis in info.open_axes else n for axis, n in enumerate(shape)
        ]
    if info.constant is not None:
        tensor.buffer = buffers.place_of(_bytes_of(info, info.constant))
        tensor.sparsity = info.sparsity and info.sparsity.table
    if info.params is not None:
        details = info.params.to_tensor_details()["quantization_parameters"]
        tensor.quantization = tables.QuantizationParametersT(
            scale=details["scales"],
            zeroPoint=details["zero_points"].astype(np.int64),
            quantizedDimension=details["quantized_dimension"] % max(len(shape), 1),
        )
    return tensor


def _operator(node: Node, code: int, family: list[Graph]) -> Any:
    operator = schema.generated().OperatorT(code, list(node.inputs), list(node.outputs))
    operator.intermediates = list(node.intermediates) or None
    options = {
        key: family.index(x) if isinstance(x, Graph) else x for key, x in node.options.items()
    }
    node.builtin.options.write(operator, options)
    return operator


def _operator_code(builtin: Builtin, version: int) -> Any:
    code = schema.value_in("BuiltinOperator", "CUSTOM" if builtin.is_custom else builtin.title)
    # The older field has one byte, and its highest value sends a reader to the newer.
    older, custom = min(code, 127), builtin.name if builtin.is_custom else None
    return schema.generated().OperatorCodeT(older, custom, version, code)
