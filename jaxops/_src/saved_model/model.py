"""A SavedModel or a frozen graph as a JAX function."""

from __future__ import annotations

import contextlib
import difflib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, files, host, strings, symbolic, text, wide
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax, is_traced
from jaxops._src.saved_model import values
from jaxops._src.saved_model.folder import GRAPHS, Folder
from jaxops._src.saved_model.frozen import FrozenGraph
from jaxops._src.saved_model.graph import Tensor
from jaxops._src.saved_model.meta_graph import SavedModel
from jaxops._src.saved_model.program import Program
from jaxops._src.saved_model.source import End, Source, TensorDescription
from jaxops._src.state.hash_table import HashTable

Names = str | Sequence[str] | None


@op(kind="host")
def load(
    folder: str | os.PathLike[str],
    *,
    signature: str | None = None,
    inputs: Names = None,
    outputs: Names = None,
) -> Model:
    """Opens one signature of a SavedModel of TensorFlow 1 or 2, or of a Keras export.

    A damaged file raises `ValueError`. So does a model whose outputs need ops that jaxops lacks,
    and the message lists them all. Loading works on the host, and has no gradient. To differentiate
    the model, use `Model.apply`.

    Args:
        folder: The folder that holds `saved_model.pb`.
        signature: The name of the signature. By default it is `serving_default`, or the only one.
        inputs: Names of the signature's inputs, or of any of `model.tensors`, which cuts the graph
            there. By default they are the signature's, sorted.
        outputs: Names of the signature's outputs, or of any of `model.tensors`. By default they are
            the signature's.

    Returns:
        A `Model`, which you call like a JAX function.

    >>> model = ops.saved_model.load("examples/digits_model")
    >>> jax.jit(model)(np.zeros((2, 8, 8, 1), "f"))["logits"].shape
    (2, 10)
    """
    path = host.path(folder, "folder")
    with _naming(path):
        parent, name = files.split(path)
        found = Folder.read(parent if name in GRAPHS and files.is_file(path) else path)
        return Model(SavedModel(found, signature), inputs, outputs)


@op(kind="host")
def load_graph(
    path_or_bytes: str | os.PathLike[str] | bytes, *, inputs: Names = None, outputs: Names = None
) -> Model:
    """Opens a frozen graph: a serialized `GraphDef`, or its text in a `.pbtxt` file.

    Loading works on the host, and has no gradient. To differentiate the model, use `Model.apply`.

    Args:
        path_or_bytes: The file, or its contents.
        inputs: Names of tensors, as `node:port`. Any tensor will do, which cuts the graph there. By
            default they are the placeholders that the outputs need.
        outputs: Names of tensors. By default they are the results that no node reads.

    Returns:
        A `Model`, which you call like a JAX function.

    >>> _ = (logdir / "graph.pbtxt").write_text('''
    ...     node {name: "x" op: "Placeholder" attr {key: "dtype" value {type: DT_FLOAT}}}
    ...     node {name: "y" op: "Square" input: "x"}''')
    >>> ops.saved_model.load_graph(logdir / "graph.pbtxt")([2, 3])
    {'y:0': Array([4., 9.], dtype=float32)}
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return Model(FrozenGraph(bytes(path_or_bytes), None), inputs, outputs)
    path = host.path(path_or_bytes, "path_or_bytes")
    with _naming(path):
        parent, name = files.split(path)
        if name in GRAPHS or (
            not files.is_file(path) and files.exists(files.join(path, GRAPHS[0]))
        ):
            raise ValueError("it is a SavedModel; open its folder with saved_model.load")
        source = FrozenGraph(files.read_bytes(path), files.join(files.resolved(parent), name))
        return Model(source, inputs, outputs)


class Model:
    """A TensorFlow model as a JAX function. You get one from `load` or `load_graph`.

    Call it with its inputs, in the order of `inputs` or by name, and it gives a dict of the outputs
    by name. A graph with random ops needs a JAX `key=`. With `state=`, a call gives
    `(outputs, state)`; without it, the call starts from `initial_state`. A call is differentiable
    in its inputs. For gradients by the weights, use `apply`.

    `print` lists the inputs, outputs and variables. `pickle` and `copy.deepcopy` keep the files and
    `params`.

    Args:
        source: The files, as `load` or `load_graph` has read them.
        inputs: The names of the tensors at which the model starts, or `None` for the usual ones.
        outputs: The names of the tensors that it gives, or `None` for the usual ones.

    Attributes:
        inputs: Each input's `shape` and `dtype`, by name.
        outputs: The same for each output.
        params: The trainable variables that the outputs read, or a frozen graph's float weights.
        initial_state: The variables and tables that a call changes, as they were saved.
        tensors: For each tensor between the inputs and the outputs, in order, the op that makes it.

    >>> model = ops.saved_model.load("examples/digits_model")
    >>> list(model.outputs), model.params["head/bias"].shape
    (['logits'], (10,))
    """

    def __init__(self, source: Source, inputs: Names, outputs: Names) -> None:
        self._source, self._names = source, (inputs, outputs)
        starts = _ends(source, inputs, source.inputs, "inputs")
        ends = _ends(source, outputs, source.outputs, "outputs")
        if not ends and (outputs is not None or isinstance(source, FrozenGraph)):
            raise ValueError("outputs must name at least one tensor")
        if len({end.tensor for end in starts.values()}) < len(starts):
            raise ValueError(f"inputs must name each tensor once, got {list(starts)}")
        self._program = program = Program(
            source, *([end.tensor for end in each.values()] for each in (starts, ends))
        )
        self._places = {name: place for place, name in enumerate(starts)}
        if inputs is None and (outputs is not None or isinstance(source, FrozenGraph)):
            used = program.graph.used_inputs()
            starts = {name: end for name, end in starts.items() if self._places[name] in used}
        self.inputs = {name: end.description for name, end in starts.items()}
        self.outputs = {name: end.description for name, end in ends.items()}
        self.params = {n: _given_out(program.store[x]) for n, x in program.trainable.items()}
        self.initial_state = {n: _given_out(program.store[x]) for n, x in program.changing.items()}

    @property
    def tensors(self) -> dict[str, str]:
        """For each tensor between the inputs and the outputs, in order, the op that makes it."""
        graph, known = self._program.graph, self._source.library.main.nodes
        read = {*graph.ends, *(tensor for node in graph.nodes.values() for tensor in node.data)}
        places = {name: place for place, name in enumerate(graph.nodes) if name in known}
        listed = sorted((t for t in read if t.node in places), key=lambda t: (places[t.node], t))
        return {str(tensor): known[tensor.node].op for tensor in listed}

    @op(label="Model")
    def __call__(self, /, *inputs: Any, key: Any = None, state: Any = None, **named: Any) -> Any:
        return self.apply(self.params, *inputs, key=key, state=state, **named)

    @op()
    def apply(
        self,
        params: Mapping[str, Any],
        /,
        *inputs: Any,
        key: Any = None,
        state: Any = None,
        **named: Any,
    ) -> Any:
        """Runs the model with the weights that you give.

        The outputs are differentiable in `params` and in the inputs. Strings may be concrete inputs
        under `jax.grad`. If an input is itself named `key` or `state`, and is not given by
        position, then that keyword is the input.

        Args:
            params: The variables by name. One that is left out has its value in `self.params`.
            *inputs: The inputs, in the order of `self.inputs`.
            key: A JAX random key, which a graph with random ops needs.
            state: A dict with the keys of `initial_state`, which is the default.
            **named: The other inputs, by name.

        Returns:
            A dict of the outputs by name. With `state=`, it is `(outputs, state)`.

        >>> model = ops.saved_model.load("examples/digits_model")
        >>> kernel = np.zeros_like(model.params["head/kernel"])
        >>> head = {"head/kernel": kernel, "head/bias": np.ones(10, "f")}
        >>> jax.jit(model.apply)(head, np.zeros((1, 8, 8, 1), "f"))["logits"]
        Array([[1., 1., 1., 1., 1., 1., 1., 1., 1., 1.]], dtype=float32)
        """
        options = {"key": key, "state": state}
        for name in options.keys() & list(self.inputs)[len(inputs) :]:
            named[name], options[name] = options[name], None
        program, key, state = self._program, options["key"], options["state"]
        if program.random_nodes and key is None:
            node = program.random_nodes[0]
            raise TypeError(f"node {node.name!r} ({node.op}) is random; give key=jax.random.key(0)")
        given = self._variables(self.params | _mapping(params, "params"), "params")
        if state is not None and _mapping(state, "state").keys() != program.changing.keys():
            raise ValueError(
                f"state must have the keys {list(program.changing)}, got {list(state)}"
            )
        given |= self._variables(state or {}, "state")
        results, after = program.run(
            self._arguments(inputs, named), given, key if program.random_nodes else None
        )
        outputs = {
            name: _given_out(values.settled(x, description.dtype))
            for (name, description), x in zip(self.outputs.items(), results, strict=True)
        }
        if state is None:
            return outputs
        return outputs, {label: _given_out(after[x]) for label, x in program.changing.items()}

    @op(kind="host", effect=True)
    def save(self, path: str | os.PathLike[str], params: Mapping[str, Any] | None = None) -> None:
        """Writes the whole model, for TensorFlow or jaxops to load.

        A SavedModel becomes a folder with all its signatures, and a frozen graph a file. If writing
        fails, the model that was at `path` is still whole. Saving works on the host, and has no
        gradient.

        Args:
            path: The folder or the file to write.
            params: The variables by name. One that is left out has its value in `self.params`. Pass
                `params | state` to save a state too.

        >>> model = ops.saved_model.load("examples/digits_model")
        >>> model.save(logdir / "tuned", {"head/bias": np.ones(10, "f")})
        >>> ops.saved_model.load(logdir / "tuned").params["head/bias"]
        Array([1., 1., 1., 1., 1., 1., 1., 1., 1., 1.], dtype=float32)
        """
        given = self.params | _mapping({} if params is None else params, "params")
        host.require_untraced(given, "params")
        new = {
            name: x if isinstance(x, HashTable) else np.asarray(x)
            for name, x in self._variables(given, "params").items()
        }
        self._source.save(host.path(path, "path"), new)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, *self._names), {"params": self.params}

    def __repr__(self) -> str:
        return f"<jaxops.saved_model.Model from {list(self.inputs)} to {list(self.outputs)}>"

    def __str__(self) -> str:
        return f"{text.table(self._rows())}\n{self._size()}"

    def _repr_html_(self) -> str:
        return text.html_table(f"jaxops.saved_model.Model: {self._size()}", self._rows())

    def _rows(self) -> list[list[str]]:
        program = self._program
        rows = [["role", "name", "type"]]
        rows += [["input", name, str(each)] for name, each in self.inputs.items()]
        rows += [["output", name, str(each)] for name, each in self.outputs.items()]
        for label, name in program.names.items():
            role = (
                "param"
                if label in self.params
                else "state"
                if label in program.changing
                else "fixed"
            )
            x = program.store[name]
            kind = x if isinstance(x, HashTable) else TensorDescription(x.shape, x.dtype)
            rows.append([role, label, str(kind)])
        return rows

    def _size(self) -> str:
        count = sum(math.prod(x.shape) for x in self.params.values())
        return f"{count:,} trainable numbers, {len(self._program.graph.nodes):,} nodes"

    def _arguments(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        names = list(self.inputs)
        if len(inputs) > len(names):
            raise TypeError(f"the model takes the inputs {names}, got {len(inputs)}")
        if unknown := [name for name in named if name not in names[len(inputs) :]]:
            fault = "is given twice" if unknown[0] in names else "is no input"
            raise TypeError(f"{unknown[0]!r} {fault}; the model takes {names}")
        given = dict(zip(names, inputs, strict=False)) | named
        if missing := [name for name in names if given.get(name) is None]:
            raise TypeError(f"the inputs {missing} are missing; the model takes {names}")
        arguments: list[Any] = [None] * len(self._places)
        for name, description in self.inputs.items():
            place, label = self._places[name], f"the input {name!r}"
            arguments[place] = x = _checked(given[name], label, description)
            if (
                description.dtype == np.int64
                and is_traced(x)
                and self._program.reaches_a_table(place)
            ):
                wide.uncut(x, label)
        return arguments

    def _variables(self, given: Mapping[str, Any], role: str) -> dict[str, Any]:
        """Checked, and under the graph's own names."""
        program, checked = self._program, {}
        for label, value in given.items():
            if label not in program.names:
                raise ValueError(f"{role} has {label!r}, {_lacking(label, program.names)}")
            old = program.store[name := program.names[label]]
            if isinstance(old, HashTable):
                checked[name] = _table_like(value, old)
            else:
                shape = None if label in program.changing else old.shape
                checked[name] = _checked(
                    value, f"{role}[{label!r}]", TensorDescription(shape, old.dtype)
                )
        return checked


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _ends(source: Source, names: Names, usual: Mapping[str, End], role: str) -> dict[str, End]:
    if names is None:
        return dict(usual)
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{role} must be names of tensors, got {names!r}")
    nodes, ends = source.library.main.nodes, {}
    described = {end.tensor: end for end in (*source.inputs.values(), *usual.values())}
    for name in listed:
        tensor = usual[name].tensor if name in usual else Tensor.parsed(name)
        if tensor.node not in nodes or tensor.port < 0:
            known = [*usual, *(f"{node}:0" for node in nodes)]
            raise ValueError(f"{role} has {name!r}, {_lacking(name, known)}")
        types = nodes[tensor.node].types
        if types and tensor.port >= len(types):
            raise ValueError(f"{role} has {name!r}, but that node has {len(types)} outputs")
        description = TensorDescription(None, types[tensor.port] if types else None)
        ends[name] = described.get(tensor, End(tensor, description))
    return ends


def _lacking(name: Any, known: Any) -> str:
    nearest = difflib.get_close_matches(str(name), list(known)[:20_000], 1, 0.3)
    return "which the model lacks" + "".join(f"; the nearest is {each!r}" for each in nearest)


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict of arrays, got {type(value).__name__}")
    return dict(value)


def _checked(value: Any, name: str, description: TensorDescription) -> Any:
    shape, dtype = description
    if dtype == dtypes.STRING or (dtype is None and strings.holds_text(value)):
        array: Any = host.text(value, name)
    elif isinstance(value, wide.Wide) and dtype in (None, np.int64):
        is_whole = jax.enable_x64.value and is_traced(value.low)
        array = (
            wide.narrowed(value)
            if is_whole
            else value
            if is_traced(value.low)
            else value.to_numpy()
        )
    else:
        keeps_64_bits = values.is_narrowed(dtype) and not values.any_traced(value)
        with jax.enable_x64(True) if keeps_64_bits else contextlib.nullcontext():
            array = convert.tensor(value, name, hint=dtype)
        if dtype is not None and dtypes.on_device(array.dtype) != dtypes.on_device(dtype):
            raise TypeError(f"{name} must be {dtype}, got {array.dtype}")
        array = values.settled(array, dtype)
    if shape is not None and not (
        len(shape) == array.ndim
        and all(n in (None, found) for n, found in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    return array


def _table_like(new: Any, old: HashTable) -> HashTable:
    if not isinstance(new, HashTable):
        raise TypeError(f"the state of a table must be a HashTable, got {type(new).__name__}")
    leaves, structure = jax.tree.flatten(new)
    types = (getattr(leaf, "dtype", None) for leaf in jax.tree.leaves(old))
    return jax.tree.unflatten(structure, map(values.settled, leaves, types))


def _given_out(value: Any) -> Any:
    """A JAX array, unless the device cannot hold its type."""
    if symbolic.holds(value):
        return values.on_device(value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    is_for_host = value.dtype == dtypes.STRING or values.is_narrowed(value.dtype)
    return np.array(value) if is_for_host else as_jax(value)
