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
from jaxops import sparse
from jaxops.sparse import SparseTensor

NODES, EDGES, FEATURES = 169_343, 2_500_000, 128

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
    m, width = sparse.plan(SparseTensor.from_scipy(matrix)), x[0].size
    # A vector stays in the cache, and the rows of a matrix do not.
    moved = 8 * matrix.nnz + x.nbytes + (4 * width * matrix.nnz if width > 1 else x.nbytes)
    return jitted("jaxops", lambda m, x: m @ x, m, x, moved_bytes=moved)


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
    "`aggregate` by maximum, with its gradient": maximum,
    "eager sparse @ sparse": square,
}
