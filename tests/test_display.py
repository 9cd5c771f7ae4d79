"""What a notebook shows."""

import re
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops.sparse import SparseTensor

MARKUP = "<img src=x onerror=f()>&"


def text_of(value):
    """Parsing it as XML shows that it is well formed, and that no markup came from the data."""
    root = ElementTree.fromstring(value._repr_html_())
    assert not root.findall(".//img")
    return " ".join(root.itertext())


def test_a_matrix_shows_its_pattern_and_no_padding():
    a = SparseTensor([[0, 1], [0, 2], [2, 0]], [1.5, 2, 3], (3, 4)).pad_to(5)
    assert "".join(re.findall(r' d="(.*?)"', a._repr_html_())) == "M1 0H3v1H1M0 2H1v1H0"
    assert text_of(a).endswith("[0, 1] 1.5 [0, 2] 2.0 [2, 0] 3.0 where the entries are")


def test_a_huge_matrix_is_brief():
    indices = np.unique(np.random.default_rng(0).integers(2**31 - 1, size=(50_000, 2)), axis=0)
    a = SparseTensor(indices, np.ones(len(indices), "f"), (2**31 - 1,) * 2)
    assert "and 49,994 more" in text_of(a)
    assert len(a._repr_html_()) < 50_000


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (([[1]], [MARKUP], (2,)), MARKUP),
        (([[0, 0, 1]], ops.wide(np.array([2**40])), (1, 1, 2)), str(2**40)),
        ((np.zeros((0, 2), int), np.zeros(0, "f"), (0, 3)), "nnz=0"),
        ((np.zeros((1, 0), int), [7], ()), "[] 7"),
    ],
)
def test_any_sparse_tensor(arguments, shown):
    assert shown in text_of(SparseTensor(*arguments))


def test_what_holds_no_values_is_left_to_repr():
    for value in (SparseTensor([[0, 0]], [1.0], (1, 1)), ops.lite.QuantizationParams(0.5)):
        assert jax.eval_shape(lambda x: x, value)._repr_html_() is None
        assert jax.jit(lambda x: x._repr_html_())(value) is None


def test_params_show_each_channels_range():
    params = ops.lite.QuantizationParams(np.full(1000, 0.5), 1, axis=0)
    assert text_of(params).endswith("0.5 1 -64.5 63 and 994 more")


def test_models_are_brief_and_their_names_stay_text():
    def deep(x):
        for _ in range(30):
            x = jax.numpy.sin(x)
        return {MARKUP: x}

    assert text_of(ops.lite.convert(deep, np.ones((1, 2), "f"))).endswith("and 11 more")
    assert MARKUP in text_of(ops.lite.convert(lambda x: {MARKUP: -x}, np.ones((1, 2), "f")))


def test_the_names_of_a_graph_stay_text(tmp_path):
    node = f'name: "{MARKUP}" op: "Placeholder" attr {{key: "dtype" value {{type: DT_FLOAT}}}}'
    (path := tmp_path / "graph.pbtxt").write_text(f"node {{{node}}}")
    assert MARKUP in text_of(ops.saved_model.load_graph(path, outputs=[f"{MARKUP}:0"]))
