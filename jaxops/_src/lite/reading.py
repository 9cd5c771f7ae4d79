"""Reads a `.tflite`, and trusts none of its sizes, offsets or indices."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxops._src.lite import schema
from jaxops._src.lite.graph import ABSENT, WEIGHTED, Graph, Node, TensorInfo
from jaxops._src.lite.layer import ACTIVATIONS
from jaxops._src.lite.params import QuantizationParams

_DATA = {"INT8"}
_INDICES = {"INT32", "INT64"}
_EDGES = {"INT8", "UINT8", "FLOAT32"}


def unpacked(data: bytes) -> Any:
    """The file as the schema's objects, with the data of every buffer inside it."""
    if data[4:8] != schema.IDENTIFIER:
        raise ValueError("this is not a .tflite model: the mark TFL3 is missing")
    try:
        root = schema.generated().Model.GetRootAs(_Checked(data))
        parts = map(root.Subgraphs, range(root.SubgraphsLength()))
        if sum(part.TensorsLength() + part.OperatorsLength() for part in parts) > len(data) // 4:
            raise ValueError("it lists more tensors and operators than it has room for")
        model = schema.generated().ModelT.InitFromObj(root)
    except (struct.error, OverflowError, TypeError, ValueError) as error:
        raise _damaged(str(error)) from error
    for buffer in _items(model.buffers):
        if buffer.offset > 1:
            if buffer.offset + buffer.size > len(data):
                raise _damaged(f"a buffer ends at byte {buffer.offset + buffer.size}, past its end")
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    if model.version != schema.VERSION or not model.subgraphs:
        raise _damaged(
            f"it has schema version {model.version} and {len(_items(model.subgraphs))} graphs"
        )
    return model


def graph_of(model: Any) -> Graph:
    if unsupported := dict.fromkeys(_unsupported(model)):
        raise ValueError(f"the model needs what is not supported: {'; '.join(unsupported)}")
    (main,) = model.subgraphs
    tensors = [_tensor(model, index, each) for index, each in enumerate(_items(main.tensors))]
    nodes = [_node(model, operator) for operator in _items(main.operators)]
    graph = Graph(tensors, nodes, _items(main.inputs), _items(main.outputs))
    _require_order(graph)
    return graph


class _Checked(bytes):
    """The schema's reader slices strings out unchecked, and would cut a long one short."""

    copied = 0

    def __getitem__(self, span: Any) -> Any:
        self.copied += span.stop - span.start
        if super().__getitem__(slice(span.stop, span.stop + 1)) != b"\0":
            raise ValueError(f"the string at byte {span.start} has no end")
        if self.copied > 16 * len(self):
            raise ValueError("its strings are far longer than the file")
        return super().__getitem__(span)


def _damaged(cause: str) -> ValueError:
    return ValueError(f"the model is cut off or damaged: {cause}")


def _items(vector: Any) -> list[Any]:
    return vector.tolist() if isinstance(vector, np.ndarray) else vector or []


def _at(vector: Any, index: int, noun: str) -> Any:
    if not 0 <= index < len(vector or []):
        raise _damaged(f"it names {noun} {index} of {len(vector or [])}")
    return vector[index]


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")


def _builtin_name(model: Any, operator: Any) -> str:
    code = _at(model.operatorCodes, operator.opcodeIndex, "operator code")
    name = schema.name_in("BuiltinOperator", max(code.builtinCode, code.deprecatedBuiltinCode))
    return f"the custom op {_text(code.customCode)}" if name == "CUSTOM" else name


def _unsupported(model: Any) -> Iterator[str]:
    if len(model.subgraphs) > 1:
        yield f"{len(model.subgraphs)} subgraphs"
    for part in model.subgraphs:

        def types(indices: Any, tensors: Any = part.tensors) -> list[str]:
            present = (
                _at(tensors, index, "tensor") for index in _items(indices) if index != ABSENT
            )
            return [schema.name_in("TensorType", tensor.type) for tensor in present]

        for operator in _items(part.operators):
            name, given = _builtin_name(model, operator), types(operator.inputs)
            if name.lower() not in schema.BUILTINS:
                yield name
                continue
            if not _takes(name.lower(), given, types(operator.outputs)):
                signature = f"{', '.join(given)} to {', '.join(types(operator.outputs))}"
                yield f"{name} from {signature.lower()}"
            yield from (f"{name} with {option}" for option in _odd_options(operator.builtinOptions))
        for name in types(part.inputs) + types(part.outputs):
            if name not in _EDGES and part is model.subgraphs[0]:
                yield f"inputs or outputs of {name.lower()}"
        for tensor in _items(part.tensors):
            yield from _odd_storage(tensor)


def _takes(builtin: str, inputs: list[str], outputs: list[str]) -> bool:
    first, others, results = set(inputs[:1]), set(inputs[1:]), set(outputs)
    match builtin:
        case "quantize":
            return first <= _EDGES and results <= {"INT8", "UINT8"}
        case "dequantize":
            return first <= {"INT8", "UINT8"} and results <= {"FLOAT32"}
        case "shape":
            return first <= _EDGES and results <= _INDICES
        case "pack" | "strided_slice" if first <= _INDICES:
            return others | results <= _INDICES
        case "add" | "sub" | "mul" | "concatenation":
            return first | others | results <= _DATA
    if builtin in WEIGHTED:
        return {*inputs[:2], *outputs} <= _DATA and set(inputs[2:]) <= {"INT32"}
    return builtin != "pack" and first | results <= _DATA and others <= _INDICES


def _odd_options(table: Any) -> Iterator[str]:
    if (activation := schema.decoded_options(table).get("activation", "NONE")) not in ACTIVATIONS:
        yield f"the activation {activation}"
    if getattr(table, "weightsFormat", 0):
        yield "shuffled weights"
    if getattr(table, "offset", False):
        yield "ends that are offsets"
    if type(table).__name__ == "ConcatenationOptionsT" and activation != "NONE":
        yield "an activation"


def _odd_storage(tensor: Any) -> Iterator[str]:
    if tensor.sparsity:
        yield "sparse tensors"
    if tensor.isVariable:
        yield "variable tensors"
    if getattr(tensor, "externalBuffer", 0):
        yield "tensors in other files"
    if tensor.quantization and tensor.quantization.detailsType:
        yield "blockwise or custom quantization"


def _tensor(model: Any, index: int, tensor: Any) -> TensorInfo:
    name, shape = _text(tensor.name), tuple(_items(tensor.shape))
    kind = schema.name_in("TensorType", tensor.type)
    # No node or edge uses a tensor of another type, or the model would have been refused.
    if kind not in _EDGES | _INDICES:
        return TensorInfo(name, shape, np.dtype(object))
    dtype, data = np.dtype(kind.lower()), _at(model.buffers, tensor.buffer, "buffer").data
    if min(shape, default=0) < 0:
        raise _damaged(f"tensor {index} has the shape {shape}")
    constant = None
    if data is not None and (len(data) or 0 in shape):
        if len(data) != math.prod(shape) * dtype.itemsize:
            raise _damaged(f"tensor {index} is {dtype} of shape {shape}, but has {len(data)} bytes")
        constant = data.view(dtype.newbyteorder("<")).astype(dtype).reshape(shape)
    try:
        params = _params(tensor.quantization, dtype, constant) if dtype.itemsize == 1 else None
    except ValueError as error:
        raise ValueError(f"tensor {index} ({name}): {error}") from error
    return TensorInfo(name, shape, dtype, params, constant)


def _params(table: Any, dtype: np.dtype, constant: np.ndarray | None) -> QuantizationParams | None:
    if table is None or not _items(table.scale):
        return None
    axis = table.quantizedDimension if len(table.scale) > 1 else None
    if axis is not None and (constant is None or constant.shape[axis:][:1] != table.scale.shape):
        raise ValueError(f"its {len(table.scale)} scales do not fit axis {axis} of a constant")
    return QuantizationParams(table.scale, _items(table.zeroPoint) or 0, dtype, axis)


def _node(model: Any, operator: Any) -> Node:
    builtin = _builtin_name(model, operator).lower()
    inputs, outputs = _items(operator.inputs), _items(operator.outputs)
    expected = schema.BUILTINS[builtin]
    while inputs and inputs[-1] == ABSENT:
        inputs.pop()
    if len(inputs) not in expected.inputs or len(outputs) != 1 or ABSENT in inputs + outputs:
        raise _damaged(f"a {builtin} has the inputs {inputs} and the outputs {outputs}")
    if expected.options is None:
        return Node(builtin, tuple(inputs), outputs[0], {})
    table = operator.builtinOptions
    if type(table).__name__ != f"{expected.options}T":
        table = schema.encoded_options(builtin, {})
    return Node(builtin, tuple(inputs), outputs[0], schema.decoded_options(table))


def _require_order(graph: Graph) -> None:
    """Every tensor must get its value once, and before it is read."""
    known = {index for index, tensor in enumerate(graph.tensors) if tensor.constant is not None}

    def require_known(indices: Iterable[int]) -> None:
        if missing := set(indices) - known:
            raise _damaged(f"tensor {min(missing)} is read before it has a value")

    starts = [Node("", (), index, {}) for index in graph.inputs]
    for node in starts + graph.nodes:
        require_known(node.inputs)
        if node.output in known or node.output == ABSENT:
            raise _damaged(f"tensor {node.output} gets a second value")
        known.add(node.output)
    require_known(graph.outputs)
    if not graph.inputs or not graph.outputs:
        raise _damaged("it has no inputs or no outputs")
