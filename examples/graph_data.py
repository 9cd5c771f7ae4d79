"""The graphs that the examples train on: a small seeded one, or one from an `.npz` file."""

import argparse
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_SPLITS = ("train", "val", "test")
_TRAINING_NODES_PER_CLASS = 20


class Graph(NamedTuple):
    """An undirected graph with a loop at each node, and features scaled to an L1 norm of 1."""

    adjacency: scipy.sparse.csr_array
    features: scipy.sparse.csr_array
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1

    def __str__(self) -> str:
        nodes, width = self.features.shape
        return (
            f"{nodes} nodes, {(self.adjacency.nnz - nodes) // 2} edges, {width} features, "
            f"{self.num_classes} classes; {len(self.train)} training, {len(self.val)} validation "
            f"and {len(self.test)} test nodes"
        )


def parse_arguments(
    parser: argparse.ArgumentParser, steps: int
) -> tuple[argparse.Namespace, Graph]:
    """Adds the options that the graph examples share, and loads the graph that they name."""
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE.npz",
        help="CSR arrays adj_* and attr_* (data, indices, indptr, shape), labels, and optionally "
        "node ids train, val and test (default: a small generated graph)",
    )
    parser.add_argument(
        "--logdir",
        type=Path,
        metavar="DIR",
        default=Path("runs", Path(parser.prog).stem),
        help="where TensorBoard's logs go (default: %(default)s)",
    )
    parser.add_argument("--steps", type=int, default=steps, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    try:
        graph = load_graph(options.data) if options.data else generate_graph()
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.data}: {error}")
    return options, graph


def generate_graph(nodes: int = 900, classes: int = 5, width: int = 200) -> Graph:
    """Most edges join nodes of one class, and each class favours some of the features."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=nodes)
    linked = rng.random((nodes, nodes)) < np.where(labels[:, None] == labels, 0.013, 0.0007)
    favoured = labels[:, None] == np.arange(width) % classes
    features = rng.random((nodes, width)) < np.where(favoured, 0.1, 0.035)
    matrices = (scipy.sparse.csr_array(matrix) for matrix in (linked, features))
    return _prepared(*matrices, labels, _chosen_split(labels))


def load_graph(path: Path) -> Graph:
    required = [f"{matrix}_{part}" for matrix in ("adj", "attr") for part in _CSR_PARTS]
    arrays = _read_arrays(path, [*required, "labels"], optional=_SPLITS)
    adjacency, features = _csr_matrix(arrays, "adj"), _csr_matrix(arrays, "attr")
    nodes = features.shape[0]
    if adjacency.shape != (nodes, nodes):
        raise ValueError(f"adj has shape {adjacency.shape}, but attr has {nodes} nodes")
    if (adjacency.data < 0).any():
        raise ValueError("adj_data must not be negative")
    labels = _numbers_below(arrays, "labels", nodes)
    if len(labels) != nodes:
        raise ValueError(f"labels has {len(labels)} entries for {nodes} nodes")
    if not any(name in arrays for name in _SPLITS):
        return _prepared(adjacency, features, labels, _chosen_split(labels))
    if missing := [name for name in _SPLITS if name not in arrays]:
        raise ValueError(f"it has a part of a split, but lacks {', '.join(missing)}")
    split = [_numbers_below(arrays, name, nodes) for name in _SPLITS]
    return _prepared(adjacency, features, labels, split)


def _read_arrays(path: Path, names: list[str], optional: tuple[str, ...]) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if missing := [name for name in names if name not in archive]:
                raise ValueError(f"it lacks {', '.join(missing)}")
            return {name: archive[name] for name in (*names, *optional) if name in archive}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"it is not a whole .npz archive ({error})") from error


def _csr_matrix(arrays: dict[str, np.ndarray], name: str) -> scipy.sparse.csr_array:
    data, indices, indptr, shape = (arrays[f"{name}_{part}"] for part in _CSR_PARTS)
    try:
        rows, columns = shape
        matrix = scipy.sparse.csr_array((data.astype(np.float32), indices, indptr), (rows, columns))
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise ValueError(f"the {name}_* arrays are no CSR matrix: {error}") from error
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name}_data holds NaN or an infinity")
    return matrix


def _numbers_below(arrays: dict[str, np.ndarray], name: str, limit: int) -> np.ndarray:
    array = arrays[name]
    if array.ndim != 1 or array.dtype.kind not in "iu" or not array.size:
        raise ValueError(
            f"{name} must be a vector of integers, got {array.dtype}{list(array.shape)}"
        )
    if array.min() < 0 or array.max() >= limit:
        raise ValueError(f"{name} must lie in [0, {limit}), got {array.min()} to {array.max()}")
    return array


def _chosen_split(labels: np.ndarray) -> list[np.ndarray]:
    """Up to 20 nodes of each class train. A third of the others validate, and the rest test."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    classes = (shuffled[labels[shuffled] == label] for label in np.unique(labels))
    train = np.concatenate(
        [members[: min(_TRAINING_NODES_PER_CLASS, (len(members) + 1) // 2)] for members in classes]
    )
    others = shuffled[~np.isin(shuffled, train)]
    if len(others) < 3:
        raise ValueError(f"{len(labels)} nodes are too few to split")
    return [train, *np.split(others, [len(others) // 3])]


def _prepared(
    adjacency: scipy.sparse.csr_array,
    features: scipy.sparse.csr_array,
    labels: np.ndarray,
    split: list[np.ndarray],
) -> Graph:
    loops = scipy.sparse.eye_array(len(labels), dtype=np.float32)
    adjacency = adjacency.astype(np.float32)
    norms = abs(features).sum(axis=1)
    features = scipy.sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ features
    undirected = adjacency.maximum(adjacency.T).maximum(loops)
    return Graph(undirected.tocsr(), features.astype(np.float32).tocsr(), labels, *split)
