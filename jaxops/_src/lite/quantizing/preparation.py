"""Makes a float graph ready to be quantized. It computes the same afterwards."""

from __future__ import annotations

import dataclasses

import numpy as np

from jaxops._src.lite import stored
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.tensor_info import TensorInfo
from jaxops._src.lite.tuning import DECODERS

_NEVER_NEGATIVE = ("sqrt", "rsqrt", "exp", "abs", "square", "logistic", "softmax", "relu", "relu6")
_KEEP_SIGNS = ("add", "mul", "div", "sum", "mean", "reduce_max", "reshape", "transpose")


def prepared(graph: Graph) -> Graph:
    """Each use of a float constant gets a plain tensor, also where nodes have decoded it."""
    tensors, nodes, unsigned = list(graph.tensors), [], _never_negative(graph)

    def own(index: int) -> int:
        if index == ABSENT or tensors[index].constant is None or tensors[index].type != "float32":
            return index
        return _added(tensors, tensors[index]._replace(sparsity=None))

    for node in graph.nodes:
        if (
            node.builtin.name in DECODERS
            and (source := tensors[node.inputs[0]]).constant is not None
        ):
            (index,) = node.outputs
            values = (
                stored.real_weights(source) if tensors[index].type == "float32" else source.constant
            )
            tensors[index] = tensors[index]._replace(constant=values)
        else:
            options = {
                key: prepared(x) if isinstance(x, Graph) else x for key, x in node.options.items()
            }
            node = node._replace(inputs=tuple(map(own, node.inputs)), options=options)
            nodes += _with_integer_kernels(node, tensors, unsigned)
    return dataclasses.replace(graph, tensors=tensors, nodes=nodes)


def _with_integer_kernels(node: Node, tensors: list[TensorInfo], unsigned: set[int]) -> list[Node]:
    """The same by builtins that have them. It may add to `tensors`."""
    name, types = node.builtin.name, [tensors[i].type for i in (*node.inputs, *node.outputs)]
    product = node._replace(
        builtin=BUILTINS["mul"], options={"activation": node.options.get("activation", "NONE")}
    )

    def scalar(value: float) -> int:
        return _added(tensors, TensorInfo("", (), "float32", constant=np.array(value, np.float32)))

    if name == "cast" and types == ["bool", "float32"]:
        return [
            node._replace(
                builtin=BUILTINS["select_v2"],
                inputs=(*node.inputs, scalar(1), scalar(0)),
                options={},
            )
        ]
    if set(types) != {"float32"}:
        return [node]
    if name in ("square", "neg"):
        return [
            product._replace(
                inputs=(node.inputs[0], scalar(-1) if name == "neg" else node.inputs[0])
            )
        ]
    if (
        name == "div"
        and (divisor := tensors[node.inputs[1]]).constant is not None
        and divisor.constant.all()
    ):
        inverse = _added(tensors, divisor._replace(constant=np.asarray(1 / divisor.constant)))
        return [product._replace(inputs=(node.inputs[0], inverse))]
    if name == "div" and node.inputs[1] in unsigned:  # The integer kernel of DIV is faulty.
        root, inverse = (_added(tensors, divisor._replace(name="")) for _ in range(2))
        return [
            Node(f"{node.name}/root", BUILTINS["rsqrt"], node.inputs[1:], (root,), {}),
            Node(
                f"{node.name}/inverse",
                BUILTINS["mul"],
                (root, root),
                (inverse,),
                {"activation": "NONE"},
            ),
            product._replace(inputs=(node.inputs[0], inverse)),
        ]
    return [node]


def _never_negative(graph: Graph) -> set[int]:
    found = {
        i
        for i, info in enumerate(graph.tensors)
        if info.type == "float32" and info.constant is not None and (info.constant >= 0).all()
    }
    for node in graph.nodes:
        name, floats = (
            node.builtin.name,
            [i for i in node.inputs if graph.tensors[i].type == "float32"],
        )
        keeps_sign = name in _KEEP_SIGNS and (
            found.issuperset(floats) or (name == "mul" and len(set(floats)) == 1)
        )
        if (
            keeps_sign
            or name in _NEVER_NEGATIVE
            or node.options.get("activation") in ("RELU", "RELU6")
        ):
            found.update(node.outputs)
    return found


def _added(tensors: list[TensorInfo], info: TensorInfo) -> int:
    tensors.append(info)
    return len(tensors) - 1
