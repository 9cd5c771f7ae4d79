import inspect
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.base.declaration import respelled


def lowered_text(function):
    return jax.jit(function).lower(jnp.ones(2)).as_text(debug_info=True)


def test_scopes_show_in_the_lowered_program():
    scoped = ops.with_sub_scope("sub").with_name("bar")
    assert "sub/bar/" in lowered_text(lambda x: scoped.math.add(x, x))
    assert "sub/bar/" in lowered_text(lambda x: scoped.where(x, size=2))
    assert "sub/bar/raw/" in lowered_text(lambda x: scoped.raw_ops.Add(x=x, y=x, name="raw"))


def test_a_later_name_replaces_an_earlier_one_and_scopes_nest():
    scoped = ops.with_name("old").with_name("new").with_sub_scope("a").with_sub_scope("b")
    text = lowered_text(lambda x: scoped.math.add(x, x))
    assert "new/a/b/" in text
    assert "old/" not in text


def test_a_scope_gives_the_public_api_only():
    scoped = ops.with_name("n")
    assert scoped.sparse.SparseTensor is ops.sparse.SparseTensor
    assert dir(scoped.nn) == sorted(ops.nn.__all__)
    with pytest.raises(AttributeError, match="no public name 'missing'"):
        _ = scoped.math.missing
    with pytest.raises(TypeError, match="with_name: name must be a string"):
        ops.with_name(3)


def test_an_op_keeps_its_signature():
    assert list(inspect.signature(ops.where).parameters) == ["condition", "x", "y", "size"]


def test_raw_ops_take_tensorflows_keywords_only():
    with pytest.raises(TypeError, match=r"Add \(add\): missing arguments \['y'\]"):
        ops.raw_ops.Add(x=1)
    with pytest.raises(TypeError, match=r"unknown arguments \['size'\]"):
        ops.raw_ops.Where(condition=[True], size=1)
    with pytest.raises(TypeError, match="positional"):
        ops.raw_ops.Add(1, 2)
    with pytest.raises(AttributeError, match="no op 'Missing'"):
        _ = ops.raw_ops.Missing


def test_checks_are_emitted_inside_the_block_only():
    loss = jax.jit(ops.nn.sparse_softmax_cross_entropy_with_logits)
    arguments = (jnp.ones((1, 2)), jnp.array([5]))
    assert np.isnan(loss(*arguments).loss).all()
    with ops.checks(), pytest.raises(ValueError, match="checkify"):
        loss(*arguments)
    assert "check" not in str(jax.make_jaxpr(loss)(*arguments))


def test_import_loads_nothing_beyond_jax():
    program = (
        "import sys, jax; before = set(sys.modules); import jaxops.raw_ops;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert set(result.stdout.split()) - {b"jax", b"__mp_main__"} == {b"jaxops"}


def test_an_alias_has_its_own_name_in_errors_and_further_keywords():
    plus = respelled(ops.math.add, "plus", left="x")
    assert plus(left=1, y=2) == plus(1, 2) == 3
    with pytest.raises(TypeError, match="plus: got both left and x"):
        plus(left=1, x=1, y=2)


def test_a_call_that_does_not_fit_shows_the_signature():
    with pytest.raises(
        TypeError, match=r"call it as cumsum\(x, axis, exclusive=..., reverse=...\)"
    ):
        ops.cumsum([1], 0, True)
