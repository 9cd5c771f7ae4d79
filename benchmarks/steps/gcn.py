"""A graph convolutional network on a whole graph of the size of ogbn-arxiv."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental.sparse import BCOO

from benchmarks.graphs import FEATURES, NODES, graph
from benchmarks.harness import Side, tf, torch
from benchmarks.sparse import normal, tensorflow_product, torch_csr, triple
from benchmarks.steps import descent
from jaxops import nn, sparse

CLASSES = 40


def network(weights: Any, x: Any, propagate: Callable[..., Any], relu: Callable[..., Any]) -> Any:
    for layer, weight in enumerate(weights):
        x = propagate((relu(x) if layer else x) @ weight)
    return x


def ours(weights: Any, x: Any, labels: Any, a: Any) -> Any:
    logits = network(weights, x, lambda h: a @ h, jax.nn.relu)
    return nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss.mean()


def plain(weights: Any, x: Any, labels: Any, a: BCOO) -> Any:
    return descent.plain_cross_entropy(network(weights, x, lambda h: a @ h, jax.nn.relu), labels)


def in_tensorflow(weights: Any, x: Any, labels: Any, *a: Any) -> Any:
    logits = network(weights, x, lambda h: tensorflow_product(*a, h), tf.nn.relu)
    return descent.tensorflow_cross_entropy(logits, labels)


def sides() -> Iterator[Side]:
    matrix, labels = graph(), np.random.default_rng(0).integers(CLASSES, size=NODES)
    weights = descent.initial((FEATURES, FEATURES), (FEATURES, FEATURES), (FEATURES, CLASSES))
    a, given = sparse.SparseTensor.from_scipy(matrix), (weights, normal(NODES, FEATURES), labels)
    yield descent.in_jax("jaxops", ours, *given, sparse.plan(a))
    yield descent.in_jax("plain JAX", plain, *given, a.to_bcoo())
    yield from descent.in_tensorflow(in_tensorflow, *given, *triple(a))
    adjacency = torch and torch_csr(matrix)

    def in_pytorch(weights: Any, x: Any, labels: Any) -> Any:
        logits = network(weights, x, lambda h: torch.sparse.mm(adjacency, h, "sum"), torch.relu)
        return torch.nn.functional.cross_entropy(logits, labels)

    yield from descent.in_pytorch(in_pytorch, *given)
