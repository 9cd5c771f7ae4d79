import graph_data
import numpy as np
import pytest


@pytest.fixture(scope="module")
def arrays():
    graph = graph_data.generate_graph(nodes=120)
    matrices = {"adj": graph.adjacency, "attr": graph.features}
    parts = ("data", "indices", "indptr", "shape")
    csr = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in matrices.items()
        for part in parts
    }
    return csr | {"labels": graph.labels}


@pytest.fixture
def load(arrays, tmp_path):
    def load(**changes):
        kept = {name: value for name, value in (arrays | changes).items() if value is not None}
        np.savez(tmp_path / "graph.npz", **kept)
        return graph_data.load_graph(tmp_path / "graph.npz")

    return load


def test_a_split_is_chosen_where_the_file_has_none(load):
    graph = load(idx_to_class=np.array({0: "pickled, and never read"}))
    assert sorted(np.concatenate([graph.train, graph.val, graph.test])) == list(range(120))
    assert set(graph.labels[graph.train]) == set(graph.labels)


def test_the_files_split_is_used(load):
    assert load(train=[0, 1], val=[2], test=[5, 4]).test.tolist() == [5, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(adj_indptr=None, labels=None), "lacks adj_indptr, labels"),
        (dict(train=[0]), "lacks val, test"),
        (dict(train=[0], val=[1], test=[120]), r"test must lie in \[0, 120\)"),
        (dict(labels=[0, 1]), "labels has 2 entries for 120 nodes"),
        (dict(labels=np.zeros(120)), "labels must be a vector of integers"),
        (dict(attr_shape=[120, 3]), r"attr_\* arrays are no CSR matrix"),
        (dict(adj_shape=[120, 500]), "adj has shape"),
    ],
)
def test_a_wrong_file_is_explained(load, changes, message):
    with pytest.raises(ValueError, match=message):
        load(**changes)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n"])
def test_another_kind_of_file_is_explained(tmp_path, content):
    (tmp_path / "graph.npz").write_bytes(content)
    with pytest.raises(ValueError, match=r"not a whole \.npz archive"):
        graph_data.load_graph(tmp_path / "graph.npz")
