"""Makes a graph of a `.tflite`, and trusts none of its shapes or indices."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxops._src.lite import container, schema, sparsity
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.container import damaged, items
from jaxops._src.lite.execution import MOST_NODES
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor_info import DTYPES, Sparsity, TensorInfo

MOST_DEPTH = 16
MOST_RANK = 16
_FREE_ELEMENTS, _ELEMENTS_PER_BYTE = 2**26, 16
"""What constants and variables may hold together, however sparse or shared they are."""

_SCALED = ("int4", "int8", "uint8", "int16", "int32", "int64")

LayerNames = Sequence[Sequence[str]]
"""For each graph of a file, a name for each operator."""


def graph_of(data: bytes, names: LayerNames | None = None) -> Graph:
    """The file's first graph. Layers have their `names`, or else their builtin and position."""
    reader = _Reader(model := container.unpacked(data), len(data), names)
    graph = reader.graph(0, ())
    edges = graph.infos([*graph.inputs, *graph.outputs])
    odd = [info.type for info in edges if info.type not in DTYPES or info.type == "int4"]
    if unsupported := dict.fromkeys(
        reader.unsupported + [f"inputs or outputs of {t}" for t in odd]
    ):
        raise ValueError(f"the model needs what is not supported: {'; '.join(unsupported)}")
    if not graph.inputs or not graph.outputs:
        raise damaged("it has no inputs or no outputs")
    for part in graph.family():
        _require_order(part)
    return _with_signature(graph, items(model.signatureDefs))


def _with_signature(graph: Graph, signatures: list[Any]) -> Graph:
    def names(entries: Any, indices: Sequence[int]) -> list[str]:
        known = {entry.tensorIndex: _text(entry.name) for entry in items(entries)}
        return [known[index] for index in indices] if known.keys() == set(indices) else []

    for signature in (each for each in signatures if each.subgraphIndex == 0):
        inputs, outputs = (
            names(signature.inputs, graph.inputs),
            names(signature.outputs, graph.outputs),
        )
        return dataclasses.replace(graph, input_names=inputs, output_names=outputs)
    return graph


class _Reader:
    def __init__(self, model: Any, size: int, names: LayerNames | None) -> None:
        self._model, self._names = model, names
        self._room = self._most_elements = _FREE_ELEMENTS + _ELEMENTS_PER_BYTE * size
        self._graphs: dict[int, Graph] = {}
        self._extents: dict[Graph, tuple[int, int]] = {}
        self.unsupported: list[str] = []

    def graph(self, number: int, callers: tuple[int, ...]) -> Graph:
        if number in callers:
            raise damaged(f"subgraph {number} runs itself")
        if number not in self._graphs and len(callers) <= MOST_DEPTH:
            part = _at(self._model.subgraphs, number, "subgraph")
            tensors = [self._tensor(index, each) for index, each in enumerate(items(part.tensors))]
            inputs, outputs = (_indices(ends, tensors) for ends in (part.inputs, part.outputs))
            nodes = [
                self._node(operator, position, tensors, (*callers, number))
                for position, operator in enumerate(items(part.operators))
            ]
            self._add(Graph(tensors, [node for node in nodes if node], inputs, outputs, number))
        if (
            number not in self._graphs
            or len(callers) + self._extents[self._graphs[number]][0] > MOST_DEPTH
        ):
            raise ValueError(f"the model's subgraphs are nested more than {MOST_DEPTH} deep")
        return self._graphs[number]

    def _add(self, graph: Graph) -> None:
        """Notes how deep its subgraphs go, and how many nodes they come to."""
        inner = [self._extents[each] for node in graph.nodes for each in node.subgraphs]
        size = len(graph.nodes) + sum(size for _, size in inner)
        if size > MOST_NODES:
            raise ValueError(f"with its subgraphs, the model has over {MOST_NODES} operators")
        self._extents[graph] = max((depth + 1 for depth, _ in inner), default=0), size
        self._graphs[graph.number] = graph

    def _node(
        self, operator: Any, position: int, tensors: list[TensorInfo], callers: tuple[int, ...]
    ) -> Node | None:
        code = _at(self._model.operatorCodes, operator.opcodeIndex, "operator code")
        title = schema.name_in("BuiltinOperator", max(code.builtinCode, code.deprecatedBuiltinCode))
        is_custom = title == "CUSTOM"
        builtin = BUILTINS.get(_text(code.customCode) if is_custom else title.lower())
        if builtin is None or builtin.is_custom != is_custom:
            self.unsupported.append(
                f"the custom op {_text(code.customCode)}" if is_custom else title
            )
            return None
        number = callers[-1]
        name = f"subgraph_{number}/" * (number > 0) + f"{builtin.name.lower()}_{position}"
        name = self._names[number][position] if self._names else name
        try:
            options, others = builtin.options.read(operator)
        except ValueError as error:
            raise damaged(f"layer {name}: {error}") from error
        options |= {
            key: self.graph(options[key], callers) for key in options if key.endswith("_subgraph")
        }
        inputs = _indices(operator.inputs, tensors, may_lack=True)
        outputs, intermediates = (
            _indices(each, tensors) for each in (operator.outputs, operator.intermediates)
        )
        node = Node(name, builtin, inputs, outputs, options, intermediates)
        self.unsupported += builtin.unsupported(node.site(tensors))
        self.unsupported += (f"{builtin.title} with the option {option}" for option in others)
        return node

    def _tensor(self, index: int, tensor: Any) -> TensorInfo:
        name, shape = _text(tensor.name), tuple(items(tensor.shape))
        open_axes = tuple(
            axis for axis, size in enumerate(items(tensor.shapeSignature)) if size < 0
        )
        kind = schema.name_in("TensorType", tensor.type).lower()
        info = TensorInfo(name, shape, kind, is_variable=tensor.isVariable, open_axes=open_axes)
        if getattr(tensor, "externalBuffer", 0):
            self.unsupported.append("tensors in other files")
        if tensor.quantization and tensor.quantization.detailsType:
            self.unsupported.append("blockwise or custom quantization")
        if kind not in DTYPES:  # No form takes it.
            return info._replace(is_variable=False)
        if min(shape, default=0) < 0 or len(shape) > MOST_RANK:
            raise damaged(f"tensor {index} has the shape {shape[: MOST_RANK + 1]}")
        data = _at(self._model.buffers, tensor.buffer, "buffer").data
        is_constant = (data is not None and (len(data) or 0 in shape)) or tensor.sparsity
        self._room -= math.prod(max(size, 1) for size in shape) * bool(
            is_constant or info.is_variable
        )
        if self._room < 0:
            raise ValueError(
                f"the model's constants and variables have over {self._most_elements} elements"
            )
        try:
            if is_constant and not info.is_variable:
                info = _with_constant(
                    info, np.zeros(0, np.uint8) if data is None else data, tensor.sparsity
                )
            return info._replace(params=_params(tensor.quantization, info))
        except ValueError as error:
            raise damaged(f"tensor {index} ({name}): {error}") from error


def _at(vector: Any, index: int, noun: str) -> Any:
    if not 0 <= index < len(vector or []):
        raise damaged(f"it names {noun} {index} of {len(vector or [])}")
    return vector[index]


def _indices(vector: Any, tensors: list[TensorInfo], may_lack: bool = False) -> tuple[int, ...]:
    for index in (indices := tuple(items(vector))):
        if not (may_lack and index == ABSENT):
            _at(tensors, index, "tensor")
    return indices


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")


def _with_constant(info: TensorInfo, data: np.ndarray, pattern: Any) -> TensorInfo:
    places = sparsity.positions(pattern, info.shape) if pattern else None
    count = math.prod(info.shape) if places is None else len(places)
    if len(data) != (-(-count // 2) if info.type == "int4" else count * info.dtype.itemsize):
        raise ValueError(f"it is {info.type} of shape {info.shape}, but has {len(data)} bytes")
    if info.type == "int4":
        values = (np.stack([data << 4, data], 1).view(np.int8) >> 4).ravel()[:count]
    else:
        stored = data != 0 if info.type == "bool" else data.view(info.dtype.newbyteorder("<"))
        values = np.require(stored, info.dtype, "A")
    if places is None:
        return info._replace(constant=values.reshape(info.shape))
    dense = np.zeros(info.shape, info.dtype)
    dense.flat[places] = values
    return info._replace(constant=dense, sparsity=Sparsity(pattern, places))


def _params(table: Any, info: TensorInfo) -> QuantizationParams | None:
    if table is None or info.type not in _SCALED or not np.any(table.scale):
        return None
    if info.dtype.itemsize > 2:
        # No kernel heeds the scale of a bias, and converters leave some at 0.
        usable = np.where(np.isfinite(table.scale) & (table.scale > 2**-126), table.scale, 1)
        axis = 0 if len(usable) > 1 else None
        return QuantizationParams(usable, items(table.zeroPoint)[:1] or 0, np.int32, axis)
    axis = table.quantizedDimension if len(table.scale) > 1 else None
    if axis is not None and (
        info.constant is None or axis < 0 or info.shape[axis:][:1] != table.scale.shape
    ):
        raise ValueError(f"its {len(table.scale)} scales do not fit axis {axis} of a constant")
    return QuantizationParams(table.scale, items(table.zeroPoint) or 0, info.type, axis)


def _require_order(graph: Graph) -> None:
    """Every tensor must get its value once, and before it is read."""
    given = (
        i for i, info in enumerate(graph.tensors) if info.constant is not None or info.is_variable
    )
    known = {ABSENT, *given}

    def require_known(indices: Iterable[int]) -> None:
        if missing := set(indices) - known:
            raise damaged(f"tensor {min(missing)} is read before it has a value")

    def define(indices: Iterable[int]) -> None:
        for index in indices:
            if index in known:
                raise damaged(f"tensor {index} gets a second value")
            known.add(index)

    define(graph.inputs)
    for node in graph.nodes:
        require_known(node.inputs)
        define(node.outputs)
        if not all(
            graph.tensors[node.inputs[place]].is_variable for place in node.builtin.variables
        ):
            raise damaged(f"the state of layer {node.name} is not marked as a variable")
    require_known(graph.outputs)
