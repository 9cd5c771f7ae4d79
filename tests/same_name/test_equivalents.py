"""Runs both sides of each row in the porting guide's table of what JAX and Optax already have."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxops as ops
from tests.same_name.test_same_name import arrays_in
from tests.support import assert_close, import_or_skip, tensorflow
from tests.table.entry import Data

GUIDE = Path(__file__).parents[2] / "docs" / "porting.md"


def test_each_row_gives_tensorflows_answer():
    sections = GUIDE.read_text(encoding="utf-8").split("\n## ")
    (table,) = (each for each in sections if each.startswith("Calls that JAX or Optax"))
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)`", table, re.MULTILINE)
    assert len(rows) == table.count("\n| ") - 1

    tf, (x, y, z, logits) = tensorflow(), Data(0).normal(4, 3, 3)
    arrays = dict(x=x, y=y, z=z, p=np.asarray(jax.nn.softmax(logits)), ids=np.int32([2, 0, 1]))
    theirs = dict(tf=tf, losses=tf.keras.losses, **jax.tree.map(tf.constant, arrays))
    ours = dict(jax=jax, jnp=jnp, ops=ops, optax=import_or_skip("optax"))
    ours |= jax.tree.map(jnp.asarray, arrays)
    for in_tensorflow, in_jax in rows:
        got, want = eval(in_jax, ours), eval(in_tensorflow, theirs)
        assert_close(arrays_in(got), arrays_in(want))
