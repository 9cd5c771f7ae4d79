"""The record that holds all that is known of one builtin.

A record has a form for each combination of types that it takes. A form gets a `Call` and one array
for each input, `None` for one that is left out. It gives an array, or a sequence with one for each
output, and so decides their shapes. The array of a quantized tensor holds its integers: in their
own type, or as `float32` where gradients are to pass.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from jaxops._src.lite import layer
from jaxops._src.lite.builtins.options import Options
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.tensor_info import DTYPES, NO_TENSOR, TensorInfo

Compute = Callable[..., Any]

MOST_ELEMENTS = 2**31 - 1


class DependsOnData(ValueError):
    """A value that decides a shape is known only when the model runs."""


class Machine(Protocol):
    """What a form may ask of the run that it is a part of."""

    runtime: str
    has_gradients: bool
    carried: Any

    def outputs(self, graph: Any, operands: Sequence[Any]) -> list[Any]: ...
    def require(self, holds: Any, message: str) -> None: ...
    def apart(self) -> Machine: ...
    def repeating(self, count: int) -> AbstractContextManager[int]: ...
    def make_room(self, nodes: int) -> None: ...
    def read(self, name: str) -> tuple[Any, TensorInfo]: ...
    def assign(self, name: str, value: Any, info: TensorInfo) -> None: ...


@dataclasses.dataclass(frozen=True)
class Site:
    """A builtin's place in a graph: the tensors around it, and its options."""

    name: str
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    intermediates: Sequence[TensorInfo]
    options: Mapping[str, Any]

    def input(self, place: int) -> TensorInfo:
        return self.inputs[place] if place < len(self.inputs) else NO_TENSOR

    @property
    def rank(self) -> int:
        """The highest among the inputs."""
        return max(len(info.shape) for info in self.inputs)

    @property
    def output(self) -> QuantizationParams:
        """The params of the first output."""
        return self.outputs[0].grid


@dataclasses.dataclass(frozen=True)
class Call(Site):
    machine: Machine

    @property
    def runtime(self) -> str:
        return self.machine.runtime

    def tensor(self, place: int, values: Any, axis: int | None = None) -> QuantizedTensor:
        """An input with its params, which have one scale, or else one for each place on `axis`."""
        params = self.inputs[place].grid
        if params.axis is not None and (axis is None or (params.axis - axis) % values.ndim):
            raise ValueError(
                f"input {place} cannot have a scale for each place on axis {params.axis}"
            )
        return holding(values, params)

    def require(self, holds: Any, message: str) -> None:
        """A condition on values, under which alone the interpreter goes on."""
        self.machine.require(holds, f"layer {self.name}: {message}")


class Form(NamedTuple):
    """One way to compute a builtin, for the types in `signature`.

    A signature reads as `"float32 qint8|qint4 float32? -> float32"`. `qint8` is `int8` with a
    scale, `index` is `int32` or `int64`, and `any` is what it says. `?` marks an optional tensor,
    and `*` any number of them. `versions` has the first operator version that takes the form: one
    number, or one for each type that `T` may stand for.
    """

    signature: str
    compute: Compute
    versions: int | Mapping[str, int] = 1

    def version_at(self, site: Site) -> int | None:
        """`None` if the site has other types."""
        versions = {"T": self.versions} if isinstance(self.versions, int) else self.versions
        for name, version in versions.items():
            inputs, outputs = _parsed(self.signature, name)
            if _fits(inputs, site.inputs) and _fits(outputs, site.outputs):
                return version
        return None

    def padded(self, operands: list[Any]) -> list[Any]:
        """With `None` for each optional input at the end."""
        slots = [slot for slot in _parsed(self.signature, "T")[0] if not slot.repeats]
        return operands + [None] * (len(slots) - len(operands))


class Scales(enum.Enum):
    """What LiteRT's quantization spec asks of the params of a builtin's tensors."""

    OWN = enum.auto()
    SHARED = enum.auto()


class Parameter(NamedTuple):
    """An input that training may change where it is a constant, under its `name` in `params`.

    `factor(site)` is the scale of what integer weights multiply. A bias has the place of its
    `weights`, and if it is of integers, their scale times that factor. Integer weights may have a
    scale for each place on `axis`. What `stays_real` does so in a dynamic-range layer.
    """

    place: int
    name: str
    weights: int | None = None
    factor: Callable[[Site], Any] = lambda site: site.inputs[0].grid.scale
    axis: int | None = None
    stays_real: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Builtin:
    """One of the schema's builtins, or a custom op.

    Attributes:
        name: The schema's, in lower case, or a custom op's own.
        forms: The first that fits a site's types is taken.
        static: The inputs whose values decide shapes, and so must not depend on the model's inputs.
        parameters: The inputs that training may change, or a function that finds them at a site.
        variables: The inputs that it changes. A form gives their new values after its outputs.
        version: The operator version that a site's options and ranks need.
        activations: The fused activations that it takes, if it has that option.
        scales: How `Model.quantized` gives its tensors params: each its own, all the same, or the
            output those that are fixed for its type. Without it, the builtin stays in floats.
        takes_int16: False if the interpreter has no kernel for that, though a form has.
        reads_values: False if the shapes of its inputs are all that it looks at.
        has_effect: Whether it reads or changes a variable through a handle.
    """

    name: str
    forms: Sequence[Form]
    options: Options = dataclasses.field(default_factory=Options)
    static: tuple[int, ...] = ()
    parameters: Sequence[Parameter] | Callable[[Site], Sequence[Parameter]] = ()
    variables: tuple[int, ...] = ()
    version: Callable[[Site], int] = lambda _: 1
    activations: Sequence[str] = tuple(layer.ACTIVATIONS)
    scales: Scales | Mapping[str, QuantizationParams] | None = None
    takes_int16: bool = True
    is_custom: bool = False
    reads_values: bool = True
    has_effect: bool = False

    @property
    def title(self) -> str:
        return self.name if self.is_custom else self.name.upper()

    def form_at(self, site: Site) -> Form:
        if (form := next(self._fitting(site), None)) is None:
            raise ValueError(self._misfit(site))
        return form

    def version_at(self, site: Site) -> int:
        return max(self.form_at(site).version_at(site) or 1, self.version(site))

    def parameters_at(self, site: Site) -> Sequence[Parameter]:
        return self.parameters(site) if callable(self.parameters) else self.parameters

    def unsupported(self, site: Site) -> Iterator[str]:
        if not any(self._fitting(site)):
            yield self._misfit(site)
        if (activation := site.options.get("activation", "NONE")) not in self.activations:
            yield f"{self.title} with the activation {activation}"

    def _fitting(self, site: Site) -> Iterator[Form]:
        return (form for form in self.forms if form.version_at(site))

    def _misfit(self, site: Site) -> str:
        inputs, outputs = (
            ", ".join(info.kind for info in side) or "nothing"
            for side in (site.inputs, site.outputs)
        )
        return f"{self.title} from {inputs} to {outputs}"


def any_type(**later: int) -> dict[str, int]:
    """The versions of a builtin that only moves data: 1, but for the types that came `later`."""
    return {name: later.get(name, 1) for name in DTYPES if name != "int4"}


def plain(function: Callable[..., Any]) -> Compute:
    """The form of a function that takes the inputs, and the options as keywords."""
    return lambda call, *operands: function(*operands, **call.options)


def on_integers(steps: Compute, real: Compute) -> Compute:
    """An integer form, with the gradient of the float form `real`.

    `steps` gets a `QuantizedTensor` for each quantized input, and gives how far each result lies
    from the output's zero point.
    """

    def compute(call: Call, *operands: Any) -> Any:
        given = [
            call.tensor(place, x) if call.input(place).is_quantized else x
            for place, x in enumerate(operands)
        ]
        tensors = [x for x in given if isinstance(x, QuantizedTensor)]

        def smooth() -> Any:
            return real(
                call, *(layer.real_of(x) if isinstance(x, QuantizedTensor) else x for x in given)
            )

        activation = call.options.get("activation", "NONE")
        return layer.finish(steps(call, *given), smooth, tensors, call.output, activation)

    return compute


def require_size(shape: Sequence[Any]) -> None:
    if math.prod(max(int(size), 1) for size in shape) > MOST_ELEMENTS:
        raise ValueError(f"its result of shape {tuple(map(int, shape))} is too large")


class _Slot(NamedTuple):
    kinds: frozenset[str]
    repeats: bool

    def takes(self, info: TensorInfo) -> bool:
        return not self.kinds.isdisjoint((info.type, info.kind)) or (
            "any" in self.kinds and (info.type in DTYPES or info.type == "resource")
        )


@functools.cache
def _parsed(signature: str, type_name: str) -> list[list[_Slot]]:
    spelled = (
        signature.replace("T", type_name).replace("index", "int32|int64").replace("?", "|none")
    )
    return [
        [_Slot(frozenset(word.rstrip("*").split("|")), word.endswith("*")) for word in side.split()]
        for side in spelled.split("->")
    ]


def _fits(slots: list[_Slot], infos: Sequence[TensorInfo]) -> bool:
    if slots and slots[-1].repeats:
        slots = slots[:-1] + slots[-1:] * (len(infos) - len(slots) + 1)
    infos = [*infos, *[NO_TENSOR] * (len(slots) - len(infos))]
    return len(infos) == len(slots) and all(map(_Slot.takes, slots, infos))
