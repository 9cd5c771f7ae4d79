"""Makes the bytes of a `.tflite`: of a new graph, or of an old file with other constants."""

from __future__ import annotations

import collections
import copy
import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.lite import reading, schema
from jaxops._src.lite.graph import Graph, Node, TensorInfo

_ALIGNMENT = 16
"""The runtimes read constants in place, with vector instructions."""


def from_graph(graph: Graph) -> bytes:
    tables = schema.generated()
    builtins = list(dict.fromkeys(node.builtin for node in graph.nodes))
    buffers = [tables.BufferT()]
    main = tables.SubGraphT(
        name="main",
        tensors=[_tensor(tensor, buffers) for tensor in graph.tensors],
        operators=[_operator(node, builtins.index(node.builtin)) for node in graph.nodes],
        inputs=graph.inputs,
        outputs=graph.outputs,
    )
    inputs, outputs = (
        [tables.TensorMapT(f"{role}_{place}", index) for place, index in enumerate(indices)]
        for role, indices in (("input", graph.inputs), ("output", graph.outputs))
    )
    model = tables.ModelT(
        version=schema.VERSION,
        description="jaxops",
        operatorCodes=[_operator_code(builtin) for builtin in builtins],
        subgraphs=[main],
        buffers=buffers,
        signatureDefs=[tables.SignatureDefT(inputs, outputs, "serving_default")],
    )
    return _packed(model)


def with_constants(original: bytes, constants: Mapping[tuple[int, int], np.ndarray]) -> bytes:
    """The file with new data for some inputs, each named by its operator and its place there."""
    if not constants:
        return original
    model = reading.unpacked(original)
    (main,) = model.subgraphs
    readers = collections.Counter(index for each in main.operators for index in each.inputs)
    owners = collections.Counter(each.buffer for each in main.tensors + (model.metadata or []))
    for (position, place), array in constants.items():
        operator = main.operators[position]
        inputs = operator.inputs = list(operator.inputs)
        tensor = main.tensors[inputs[place]]
        # A converter stores equal constants once, and they are equal no longer.
        if readers[inputs[place]] > 1:
            readers[inputs[place]] -= 1
            owners[tensor.buffer] += 1
            inputs[place], tensor = len(main.tensors), copy.copy(tensor)
            main.tensors.append(tensor)
        if owners[tensor.buffer] > 1:
            owners[tensor.buffer] -= 1
            tensor.buffer = len(model.buffers)
            model.buffers.append(None)
        model.buffers[tensor.buffer] = _buffer(array)
    return _with_attachments(_packed(model), original)


def _buffer(array: np.ndarray) -> Any:
    stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return schema.generated().BufferT(data=stored.ravel().view(np.uint8))


def _tensor(info: TensorInfo, buffers: list[Any]) -> Any:
    tables = schema.generated()
    kind = schema.value_in("TensorType", info.dtype.name.upper())
    tensor = tables.TensorT(name=info.name, shape=list(info.shape), type=kind, hasRank=True)
    if info.constant is not None:
        tensor.buffer = len(buffers)
        buffers.append(_buffer(info.constant))
    if info.params is not None:
        details = info.params.to_tensor_details()["quantization_parameters"]
        tensor.quantization = tables.QuantizationParametersT(
            scale=details["scales"],
            zeroPoint=details["zero_points"].astype(np.int64),
            quantizedDimension=details["quantized_dimension"] % max(len(info.shape), 1),
        )
    return tensor


def _operator(node: Node, code: int) -> Any:
    operator = schema.generated().OperatorT(code, list(node.inputs), [node.output])
    if (options := schema.BUILTINS[node.builtin].options) and node.options:
        operator.builtinOptionsType = schema.value_in("BuiltinOptions", options)
        operator.builtinOptions = schema.encoded_options(node.builtin, node.options)
    return operator


def _operator_code(builtin: str) -> Any:
    code = schema.value_in("BuiltinOperator", builtin.upper())
    version = schema.BUILTINS[builtin].version
    return schema.generated().OperatorCodeT(
        builtinCode=code, deprecatedBuiltinCode=code, version=version
    )


class _Aligned:
    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer

    def Pack(self, builder: Any) -> int:
        if self._buffer.data is not None:
            builder.Prep(_ALIGNMENT, len(self._buffer.data))
        return self._buffer.Pack(builder)


def _packed(model: Any) -> bytes:
    builder = import_extra("flatbuffers", "lite").Builder()
    model.buffers = [_Aligned(buffer) for buffer in model.buffers]
    builder.Finish(model.Pack(builder), schema.IDENTIFIER)
    return bytes(builder.Output())


def _with_attachments(packed: bytes, original: bytes) -> bytes:
    """A model's labels and vocabularies follow it in the file, as a ZIP archive."""
    if not zipfile.is_zipfile(io.BytesIO(original)):
        return packed
    result = io.BytesIO(packed)
    try:
        with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(result, "a") as new:
            for entry in old.infolist():
                new.writestr(copy.copy(entry), old.read(entry))
    except zipfile.BadZipFile as error:
        raise ValueError(f"the files attached to the model are damaged: {error}") from error
    return result.getvalue()
