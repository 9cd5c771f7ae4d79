"""No public name, parameter or default that `public_api.txt` lists may be dropped or changed.

After adding to the API, record it with `python -m tests.test_public_api`.
"""

import inspect
import types
from pathlib import Path

import numpy as np
import pytest

import jaxops

pytestmark = pytest.mark.quick

RECORD = Path(__file__).with_name("public_api.txt")


def members(name, member):
    if isinstance(member, types.ModuleType):
        for inner in member.__all__:
            yield from members(f"{name}.{inner}".lstrip("."), getattr(member, inner))
        return
    yield name, member
    if isinstance(member, type) and not hasattr(member, "_fields"):
        for inner in (inner for inner in dir(member) if not inner.startswith("_")):
            yield f"{name}.{inner}", getattr(member, inner)


def parameters(member):
    """Each as `name=default`. A star marks those that take only a keyword, or any number."""
    if not callable(member):
        return []
    found, marks = [], {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "**", "VAR_KEYWORD": "***"}
    for name, parameter in inspect.signature(member).parameters.items():
        default = parameter.default
        if isinstance(default, type | np.dtype):
            default = np.dtype(default).name
        elif inspect.isfunction(default):
            default = default.__name__
        value = (
            "" if parameter.default is parameter.empty else "=" + ascii(default).replace(" ", "\\s")
        )
        found += [marks.get(parameter.kind.name, "") + name + value] * (name != "self")
    return found


def current():
    return {name: parameters(member) for name, member in members("", jaxops)}


def recorded():
    return {name: rest for name, *rest in map(str.split, RECORD.read_text("ascii").splitlines())}


def serves_calls_of(old, new):
    before, after = ([p.split("=")[0] for p in each if p[0] != "*"] for each in (old, new))
    kept = set(new) | {p.split("=")[0] for p in new}
    return (
        after[: len(before)] == before
        and kept.issuperset(old)
        and all(p in old or "=" in p or p.startswith("**") for p in new)
    )


def broken(now):
    return [
        name
        for name, old in recorded().items()
        if name not in now or not serves_calls_of(old, now[name])
    ]


def test_nothing_is_dropped_and_everything_is_recorded():
    now = current()
    assert broken(now) == []
    assert now == recorded(), "run: python -m tests.test_public_api"


def test_only_additions_are_compatible():
    old = ["x", "axis=0", "*size=None"]
    assert serves_calls_of(old, ["x=1", "axis=0", "more=2", "*size=None", "*other=3"])
    assert not serves_calls_of(old, ["x", "axis=0"])
    assert not serves_calls_of(old, ["x", "axis=1", "*size=None"])
    assert not serves_calls_of(old, ["x", "more=2", "axis=0", "*size=None"])
    assert not serves_calls_of(old, [*old, "*needed"])


if __name__ == "__main__":
    api = current()
    if names := broken(api):
        raise SystemExit(f"programs that use these would break: {', '.join(names)}")
    RECORD.write_text("".join(f"{' '.join([n, *p])}\n" for n, p in sorted(api.items())), "ascii")
