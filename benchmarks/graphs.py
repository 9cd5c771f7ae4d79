"""What a graph network or a solver waits for: planned products, aggregation and sparse products."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse

from benchmarks import sparse as plain
from benchmarks.harness import Side, in_tensorflow, jitted, torch, with_gradients
from benchmarks.sparse import normal, power_law_matrix, torch_csr
from jaxops import nn, sparse
from jaxops.sparse import SparseTensor

NODES, EDGES, FEATURES, CLASSES = 169_343, 2_500_000, 128, 40
RATE = 0.01

C_LOOP = """
void product(int rows, int width, const int *starts, const int *columns, const float *values,
             const float *restrict x, float *restrict y) {
  #pragma omp parallel for schedule(dynamic, 256)
  for (int row = 0; row < rows; row++) {
    float *restrict sums = y + (long)row * width;
    for (int j = 0; j < width; j++) sums[j] = 0;
    for (int entry = starts[row]; entry < starts[row + 1]; entry++) {
      if (entry + 8 < starts[rows])
        for (int j = 0; j < width; j += 16)
          __builtin_prefetch(x + (long)columns[entry + 8] * width + j);
      for (int j = 0; j < width; j++)
        sums[j] += values[entry] * x[(long)columns[entry] * width + j];
    }
  }
}
"""


def planned(matrix: scipy.sparse.csr_array, x: np.ndarray) -> Side:
    return jitted("jaxops", lambda m, x: m @ x, sparse.plan(SparseTensor.from_scipy(matrix)), x)


def in_c(matrix: scipy.sparse.csr_array, x: np.ndarray) -> Iterator[Side]:
    """The limit of this machine, if it has GCC."""
    if not shutil.which("gcc"):
        return
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "product.so")
        command = ["gcc", "-xc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-", "-o"]
        subprocess.run([*command, library], input=C_LOOP, text=True, check=True)
        product = ctypes.CDLL(str(library)).product
    y = np.empty((matrix.shape[0], x.shape[1]), np.float32)
    arrays = np.int32(matrix.indptr), np.int32(matrix.indices), matrix.data, x, y

    def run() -> np.ndarray:
        product(*y.shape, *(array.ctypes.data_as(ctypes.c_void_p) for array in arrays))
        return y

    yield Side("C", run)


def planned_product() -> Iterator[Side]:
    matrix, x = power_law_matrix(), normal(plain.SIZE, plain.WIDTH)
    a = SparseTensor.from_scipy(matrix)
    yield planned(matrix, x)
    yield from in_tensorflow(plain.tensorflow_product, *plain.triple(a), x)
    yield from in_c(matrix, x)
    yield jitted("without a plan", lambda a, x: a @ x, a, x)
    yield Side("SciPy", lambda: matrix @ x)
    if torch:
        operands = torch_csr(matrix), torch.tensor(x)
        yield Side("PyTorch", lambda: torch.sparse.mm(*operands, "sum"))


def laplacian() -> scipy.sparse.csr_array:
    line = scipy.sparse.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(700, 700), dtype="f")
    return scipy.sparse.kronsum(line, line, "csr")


def times_vector(make: Any) -> Iterator[Side]:
    matrix = make()
    x = normal(matrix.shape[1])
    yield planned(matrix, x)
    yield Side("SciPy", lambda: matrix @ x)


def graph() -> scipy.sparse.csr_array:
    """Each row is scaled to a sum of 1."""
    links = abs(power_law_matrix(entries=EDGES, size=NODES))
    return (scipy.sparse.diags_array(1 / links.sum(1).clip(1e-6)) @ links).sorted_indices()


def gcn_step() -> Iterator[Side]:
    matrix, x = graph(), normal(NODES, FEATURES)
    labels = np.random.default_rng(0).integers(CLASSES, size=NODES)
    shapes = [(FEATURES, FEATURES), (FEATURES, FEATURES), (FEATURES, CLASSES)]
    weights = [normal(*shape) / FEATURES**0.5 for shape in shapes]

    def loss(weights: list[jax.Array], a: Any, x: jax.Array, labels: jax.Array) -> jax.Array:
        for layer, weight in enumerate(weights):
            x = a @ ((jax.nn.relu(x) if layer else x) @ weight)
        return nn.sparse_softmax_cross_entropy_with_logits(x, labels).loss.mean()

    def step(weights: list[jax.Array], *data: Any) -> Any:
        gradients = jax.grad(loss)(weights, *data)
        return gradients, [w - RATE * g for w, g in zip(weights, gradients, strict=True)]

    def compared(result: Any) -> Any:
        """A ReLU at 0 flips with the order of a sum, and moves a column of an earlier gradient."""
        gradients, new = result
        return [np.linalg.norm(each) for each in gradients], gradients[-1], new

    a = SparseTensor.from_scipy(matrix)
    yield jitted("jaxops", step, weights, sparse.plan(a), x, labels, view=compared)
    yield jitted("without a plan", step, weights, a, x, labels, view=compared)
    if torch:
        adjacency, features, targets = torch_csr(matrix), torch.tensor(x), torch.tensor(labels)
        held = [torch.tensor(weight, requires_grad=True) for weight in weights]

        def in_pytorch() -> Any:
            h = features
            for layer, weight in enumerate(held):
                h = torch.sparse.mm(adjacency, (h.relu() if layer else h) @ weight, "sum")
            gradients = torch.autograd.grad(torch.nn.functional.cross_entropy(h, targets), held)
            return gradients, [w.detach() - RATE * g for w, g in zip(held, gradients, strict=True)]

        yield Side("PyTorch", in_pytorch, view=compared)


def maximum() -> Iterator[Side]:
    matrix, (g, x) = graph(), normal(2, NODES, FEATURES)
    a = SparseTensor.from_scipy(matrix)

    def ours(a: Any, g: jax.Array, x: jax.Array) -> Any:
        return with_gradients(lambda x: sparse.aggregate(a, x, reduce="max"))(g, x)

    yield jitted("jaxops", ours, sparse.plan(a), g, x)
    yield jitted("without a plan", ours, a, g, x)
    if torch:
        operands = torch_csr(matrix), torch.tensor(x, requires_grad=True)
        cotangent = torch.tensor(g)

        def in_pytorch() -> Any:
            y = torch.sparse.mm(*operands, "amax")
            return y, *torch.autograd.grad(y, operands[1], cotangent)

        yield Side("PyTorch", in_pytorch)


def square() -> Iterator[Side]:
    matrix = power_law_matrix(entries=500_000)
    a = SparseTensor.from_scipy(matrix)

    def in_order(result: scipy.sparse.csr_array) -> np.ndarray:
        return result.sorted_indices().data

    yield Side("jaxops", lambda: jax.block_until_ready(a @ a), view=lambda result: result.values)
    yield Side("SciPy", lambda: matrix @ matrix, view=in_order)
    yield Side("SciPy, sorted as ours is", lambda: in_order(matrix @ matrix))


WORKLOADS = {
    "planned sparse @ dense, width 64": planned_product,
    "planned matrix @ vector, Laplacian": functools.partial(times_vector, laplacian),
    "planned matrix @ vector, power law": functools.partial(times_vector, power_law_matrix),
    "a training step of a 3-layer GCN": gcn_step,
    "`aggregate` by maximum, with its gradient": maximum,
    "eager sparse @ sparse": square,
}
