"""What an entry of the table says, and the seeded data that it draws on."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pytest

from jaxops import raw_ops
from jaxops._src.base.declaration import DECLARATIONS, kind_of
from jaxops._src.base.raw import Adapter
from tests.support import assert_close


class Data:
    """Random arrays. Another seed gives other values and patterns in the same shapes."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape, dtype=np.float32):
        values = self.rng.standard_normal(shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * self.rng.standard_normal(shape)
        return np.asarray(values * 10 if np.dtype(dtype).kind in "iu" else values).astype(dtype)

    def values(self, count, dtype):
        """A vector of numbers, or of strings with some repeats."""
        if dtype is not object:
            return self.normal(count, dtype=dtype)
        words = np.array([b"", b"a", b"a\0", b"B", b"\xff", "é".encode(), b"long" * 40], object)
        return self.rng.choice(words, count)

    def uniform(self, low, high, *shape):
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, low, high, *shape, dtype=np.int64):
        return np.asarray(self.rng.integers(low, high, shape), dtype)

    def pattern(self, shape, nnz):
        """`nnz` distinct indices in row-major order."""
        if not (nnz and shape):
            return np.zeros((nnz, len(shape)), np.int64)
        flat = np.sort(self.rng.choice(math.prod(shape), nnz, replace=False))
        return np.stack(np.unravel_index(flat, shape), axis=1)

    def sparse(self, prefix, shape, nnz, dtype=np.float32):
        """TensorFlow's three keywords for a sparse tensor."""
        return {
            f"{prefix}_indices": self.pattern(shape, nnz),
            f"{prefix}_values": self.values(nnz, dtype),
            f"{prefix}_shape": shape,
        }


CHECKS = {"int64", "symbolic", "halves", "scatter", "copies", "transformed", "tensorflow_gradient"}

NO_TENSORFLOW_GRADIENT = {
    "tensorflow_gradient": "TensorFlow gives no gradient; finite differences stand in"
}

Changes = dict | Callable[[Data], dict]


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Changes to the main sample that must raise an error matching `message`.

    `by_value` marks a condition on values. Traced, it must be a check inside `ops.checks()`.
    """

    changes: Changes
    message: str
    by_value: bool = False


@dataclasses.dataclass(frozen=True)
class Entry:
    """An op's test data, in the keywords of `tf.raw_ops`. Arrays get traced; the rest is static.

    Attributes:
        op: TensorFlow's name for the op, or the function itself where TensorFlow has no such op.
        sample: The main arguments, which go through every transformation.
        empty: Changes to them that leave an input without elements.
        refused: What must be refused.
        variants: Other changes, each compared with TensorFlow and under `jit`.
        beyond: Changes that TensorFlow lacks or gets wrong, compared under `jit` only.
        on_host: Changes that are only compared with TensorFlow, such as strings and raw repeats.
        role: What sets the op apart from others of its declared kind, if anything does:
            `constant`, which takes no array; `constructor`, of an empty container or a variable;
            `state`, which TensorFlow runs only in a graph, as it does the ops of containers;
            `graph`, which `tests/graph` compares; `object`, of a reader or an iterator;
            `layer`, which `tests/lite` compares with LiteRT; or `random`, which takes a `key` and
            shares only its shapes and dtypes with TensorFlow.
        view: Turns an output into what is compared with TensorFlow's.
        widens: Whether a sparse result's shape is an upper bound under a trace or with `size=`.
        empty_differs: Whether TensorFlow lacks the empty case or gets it wrong.
        reference: The computation as `reference(tf, **arguments)`, where no eager raw op does it.
        exact: Whether floats must agree to the last bit.
        error_growth: By how much the problem magnifies rounding errors, as a factorization does.
        quantized: Whether TensorFlow takes the integer arrays as `qint` types.
        differentiable: Whether the main sample has float inputs and outputs, and a slope.
        straight_through: Whether the gradient is by design not the derivative.
        float32_inside: Whether `float64` is computed in `float32`, so that differences are coarse.
        static: The function's arguments to add when its input is traced, such as `num_segments`.
        is_version: Whether `of_version` made it, so that its original is transformed in its place.
        batch: The function's arguments whose first axis counts the examples, and after them any
            shape that starts with that count. By default the test of symbolic sizes finds them.
        exempt: For each of `CHECKS` that cannot apply to the op, the reason.
    """

    op: str | Callable
    sample: Callable[[Data], dict]
    empty: Changes
    refused: Sequence[Refusal]
    variants: Sequence[Changes] = ()
    beyond: Sequence[Changes] = ()
    on_host: Sequence[Changes] = ()
    role: str | None = None
    view: Callable = lambda output: output
    widens: bool = False
    empty_differs: bool = False
    reference: Callable | None = None
    exact: bool = False
    error_growth: float = 1
    quantized: bool = False
    differentiable: bool = True
    straight_through: bool = False
    float32_inside: bool = False
    static: dict = dataclasses.field(default_factory=dict)
    is_version: bool = False
    batch: tuple[str, ...] | None = None
    exempt: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self):
        assert self.exempt.keys() <= CHECKS
        assert all(len(reason.split()) > 2 for reason in self.exempt.values())

    def of_version(self, tf_op, **changes):
        """The entry of another version of this op."""
        return dataclasses.replace(self, op=tf_op, is_version=True, **changes)

    @property
    def kind(self):
        """The role, or else the declared kind, where a container's is `state`."""
        return self.role or kind_of(self.function).replace("container", "state")

    @property
    def takes_device_arrays(self):
        return kind_of(self.function) != "host" and self.role not in ("constant", "constructor")

    @property
    def has_twin(self):
        return isinstance(self.op, str)

    @property
    def name(self):
        return self.op if self.has_twin else self.op.__name__

    @property
    def function(self):
        return DECLARATIONS[self.op].function if self.has_twin else self.op

    @property
    def raw(self):
        """What takes the sample's keywords."""
        return getattr(raw_ops, self.op) if self.has_twin else self.op

    @property
    def takes_size(self):
        parameter = inspect.signature(self.function).parameters.get("size")
        return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY

    def arguments(self, changes=None, seed=0):
        data = Data(seed)
        return self.sample(data) | (changes(data) if callable(changes) else changes or {})

    def function_arguments(self, arguments):
        if self.has_twin:
            arguments = Adapter(self.op, *DECLARATIONS[self.op]).arguments(arguments)
        return arguments

    def traced_arguments(self, arguments):
        """The function's arguments, with those added that fix the result's size."""
        room = {"size": 60} if self.takes_size else {}
        return self.function_arguments(arguments) | room | self.static

    def assert_close(self, got, want):
        assert_close(got, want, exact=self.exact, error_growth=self.error_growth)

    def call_tensorflow(self, tf, arguments):
        if self.role == "random":
            arguments = {name: value for name, value in arguments.items() if name != "key"}
        if self.reference:
            return self.reference(tf, **arguments)
        return getattr(tf.raw_ops, self.op)(**arguments)


def without_tensorflow_gradient(entries, *names):
    """`entries`, where those with the `names` say that TensorFlow gives no gradient."""
    assert set(names) <= {entry.name for entry in entries}
    return [
        dataclasses.replace(entry, exempt=entry.exempt | NO_TENSORFLOW_GRADIENT)
        if entry.name in names
        else entry
        for entry in entries
    ]


def of_kind(entries, *kinds):
    return [entry for entry in entries if entry.kind in kinds]


def transformed(entries):
    """What goes through JAX's transformations: one entry for each function, its first."""
    able = [e for e in entries if e.takes_device_arrays and "transformed" not in e.exempt]
    chosen = {}
    for entry in sorted(able, key=lambda entry: entry.is_version):
        chosen.setdefault(entry.function, entry)
    return [entry for entry in able if chosen[entry.function] is entry]


def for_each(entries, check=None):
    """One worker runs all of an entry's tests, so that they share what was compiled."""
    cases = [
        pytest.param(entry, id=entry.name, marks=pytest.mark.xdist_group(entry.name))
        for entry in entries
        if check not in entry.exempt
    ]
    return pytest.mark.parametrize("entry", cases)


def in_each_mode(entry, variants):
    """The main sample with 64-bit types off and on, then each variant in the mode that it needs."""
    yield from ((None, False), (None, True))
    for changes in variants:
        dtypes = {
            getattr(leaf, "dtype", None) for leaf in jax.tree.leaves(entry.arguments(changes))
        }
        yield changes, bool(dtypes & {np.dtype(np.float64), np.dtype(np.complex128)})


def split_arrays(arguments):
    """The arguments that can be traced, and the rest."""

    def is_arrays(value):
        leaves = jax.tree.leaves(value)
        return leaves and all(
            isinstance(leaf, np.ndarray | np.generic | jax.Array) for leaf in leaves
        )

    arrays = {name: value for name, value in arguments.items() if is_arrays(value)}
    return arrays, {name: value for name, value in arguments.items() if name not in arrays}
