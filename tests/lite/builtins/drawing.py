"""Seeded operators with odd shapes, scales and options, and the models that hold them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxops._src.lite import writing
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.program import Program
from jaxops._src.lite.tensor_info import DTYPES, TensorInfo
from jaxops.lite import QuantizationParams
from tests.lite import cases

CASES = {}
"""For a builtin, its cases: a function of a draw, the kind that it is for, and the runtimes."""


class Given(NamedTuple):
    """A tensor, with values unless it is an output or a variable."""

    info: TensorInfo
    values: np.ndarray | None = None

    @property
    def shape(self):
        return self.info.shape

    @property
    def scale(self):
        """A float's values spread as far as those of int8 with this scale would."""
        params = self.info.params
        return 0.02 if params is None else params.scale.mean() * (params.limits[1] + 1) / 128

    def replaced(self, values):
        return Given(self.info._replace(shape=values.shape), values.astype(self.info.dtype))

    def constant(self):
        return Given(self.info._replace(constant=self.values), self.values)

    def variable(self):
        return Given(self.info._replace(is_variable=True))

    def like(self):
        return Given(self.info._replace(constant=None))


class Operator(NamedTuple):
    inputs: list
    outputs: list
    options: dict
    intermediates: tuple = ()


def operator(inputs, outputs, intermediates=(), **options):
    return Operator(
        inputs, outputs if isinstance(outputs, list) else [outputs], options, intermediates
    )


def case(names, kinds, micro="", hybrid=False, alike=False):
    """Registers `function(draw, kind)`. `micro` has the kinds that that runtime takes too.

    The reference's kernels are tried on integers, unless the runtimes are `alike`.
    """

    def register(function):
        for name in names.split():
            for kind in kinds.split():
                runtimes = ["xnnpack"] + ["reference"] * (hybrid or (kind[0] == "q" and not alike))
                runtimes += ["micro"] * (kind in micro.split())
                CASES.setdefault(name, []).append((function, kind, runtimes))
        return function

    return register


def ints(values, dtype=np.int32):
    array = np.asarray(values, dtype)
    return Given(TensorInfo("", array.shape, array.dtype.name), array).constant()


class Draw(cases.Draw):
    def __init__(self, name, *seed):
        super().__init__([*seed, *name.encode()])
        self.name = name

    def flag(self):
        return self.choice(False, True)

    def fused(self):
        return self.choice("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def output(self, kind, near=0.05, zero=None, shape=()):
        """`near` is about the scale that int8 would have."""
        if kind[0] != "q":
            return Given(TensorInfo("", shape, kind))
        scale, middle = self.scale(near, 2), 128 * (kind == "quint8")
        scale *= {"qint16": 1 / 256, "qint4": 16}.get(kind, 1)
        if zero is None:
            zero = 0 if kind in ("qint16", "qint4") else middle + self.size(-60, 60)
        return self.exactly(kind, scale, zero, shape)

    def exactly(self, kind, scale, zero=0, shape=(), axis=None):
        params = QuantizationParams(scale, zero, kind[1:], axis) if kind[0] == "q" else None
        return Given(TensorInfo("", shape, kind.removeprefix("q"), params))

    def input(self, shape, kind, near=0.05, zero=None, like=None):
        info = (like or self.output(kind, near, zero)).info._replace(
            shape=tuple(shape), constant=None
        )
        dtype = DTYPES[info.type]
        if info.params is not None:
            values = self.rng.integers(info.params.limits[0], info.params.limits[1] + 1, shape)
        elif dtype.kind in "fc":
            values = self.rng.normal(0, 30 * near, (*shape, 2)) @ [
                1,
                1j if dtype.kind == "c" else 0,
            ]
        else:
            values = self.rng.integers(-9 * (dtype.kind == "i"), 2 if kind == "bool" else 10, shape)
        return Given(info, np.asarray(values).astype(dtype))

    def weights(self, shape, kind, axis=None, near=0.005):
        """Symmetric but for uint8, with a scale for each place on `axis` if that is given."""
        weights = self.input(shape, kind, near, None if kind == "quint8" else 0)
        if kind in ("qint8", "qint4") and axis is not None and shape[axis] > 1:
            scales = weights.info.params.scale * self.rng.uniform(0.5, 1.5, shape[axis])
            weights = Given(self.exactly(kind, scales, 0, tuple(shape), axis).info, weights.values)
        if kind == "qint8":
            weights = weights.replaced(np.maximum(weights.values, -127))
        return weights.constant()

    def bias(self, count, dtype, scale=None):
        if dtype == "float32":
            return self.input((count,), dtype, 0.02).constant()
        params = QuantizationParams(scale, 0, np.int32, 0 if np.ndim(scale) else None)
        values = np.rint(self.rng.normal(0, 0.5, count) / scale).clip(-(2**30), 2**30)
        return Given(TensorInfo("", (count,), dtype, params), values.astype(dtype)).constant()


def graph_of(name, operators):
    """One graph with all of `operators` side by side, and the values of its inputs."""
    tensors, nodes, inputs, outputs, values = [], [], [], [], []

    def added(given):
        if given is None:
            return ABSENT
        tensors.append(given.info._replace(name=f"tensor_{len(tensors)}"))
        if given.values is not None and given.info.constant is None:
            inputs.append(len(tensors) - 1)
            values.append(given.values)
        return len(tensors) - 1

    for each in operators:
        reads, results, between = (
            tuple(map(added, side)) for side in (each.inputs, each.outputs, each.intermediates)
        )
        options = BUILTINS[name].options.defaults() | each.options
        nodes.append(Node(f"{name}_{len(nodes)}", BUILTINS[name], reads, results, options, between))
        outputs += results
    return Graph(tensors, nodes, inputs, outputs), values


def with_shapes(graph):
    shapes = Program(graph, "reference").shapes
    tensors = [
        info._replace(shape=shapes.get(i, info.shape)) for i, info in enumerate(graph.tensors)
    ]
    return dataclasses.replace(graph, tensors=tensors)


def drawn(name, runtime, seed=0):
    return [
        function(Draw(name, seed, number), kind)
        for number, (function, kind, runtimes) in enumerate(CASES[name])
        if runtime in runtimes
    ]


def model_of(name, operators):
    graph, values = graph_of(name, operators)
    return writing.from_graph(with_shapes(graph)), values
