"""A graph is data, and a wrong file or call gets a clear error. None of this needs TensorFlow."""

import functools
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from jaxops import saved_model
from tests.mutations import mutated

DIGITS = Path(__file__).parents[2] / "examples" / "digits_model"
FLOAT = "type: DT_FLOAT"


def node(name, op, *inputs, **attributes):
    listed = "".join(f'input: "{each}" ' for each in inputs)
    listed += "".join(f'attr {{key: "{k}" value {{{v}}}}} ' for k, v in attributes.items())
    return f'node {{name: "{name}" op: "{op}" {listed}}}'


def constant(name, dtype, values, *shape):
    sizes = "".join(f"dim {{size: {size}}}" for size in shape)
    tensor = f"tensor {{dtype: {dtype} tensor_shape {{{sizes}}} {values}}}"
    return node(name, "Const", value=tensor, dtype=f"type: {dtype}")


def text(name, value):
    return constant(name, "DT_STRING", f'string_val: "{value}"')


def function(name, result, *nodes, arguments="a"):
    inputs = "".join(f'input_arg {{name: "{each}" {FLOAT}}}' for each in arguments)
    signature = f'signature {{name: "{name}" {inputs} output_arg {{name: "b" {FLOAT}}}}}'
    body = "".join(each.replace("node", "node_def", 1) for each in nodes)
    return f'function {{{signature} {body} ret {{key: "b" value: "{result}"}}}}'


def call(name, callee, argument):
    return node(
        name, "PartitionedCall", argument, f=f'func {{name: "{callee}"}}', Tout=f"list {{{FLOAT}}}"
    )


def serialized(*nodes, functions=()):
    source = "".join(nodes) + f"library {{{''.join(functions)}}}"
    return text_format.Parse(source, GraphDef()).SerializeToString()


def load(*nodes, functions=(), **ends):
    return saved_model.load_graph(serialized(*nodes, functions=functions), **ends)


X = node("x", "Placeholder", dtype=FLOAT, shape="shape {dim {size: -1} dim {size: 2}}")


@pytest.mark.quick
def test_unknown_ops_are_listed_together_if_the_outputs_need_them():
    nodes = X, node("a", "Foo", "x"), call("b", "f", "a"), node("c", "Neg", "b"), node("d", "Baz")
    functions = [function("f", "bar:y:0", node("bar", "Bar", "a"), node("idle", "Qux", "a"))]
    with pytest.raises(ValueError, match=r"ops: Bar \(node 'b/bar'\), Foo \(node 'a'\)\. inputs="):
        load(*nodes, functions=functions, outputs="c")
    assert load(*nodes, functions=functions, inputs="b:0", outputs="c:0")(2.0) == {"c:0": -2}


@pytest.mark.quick
@pytest.mark.parametrize(
    "effect",
    [
        node("effect", "WriteFile", "path", "path"),
        node("effect", "SaveV2", "path", "path", "path"),
        node("effect", "MatchingFiles", "path"),
        node("effect", "EagerPyFunc", "path"),
        node("effect", "PrintV2", "path", output_stream='s: "file://out.txt"'),
    ],
)
def test_a_graph_writes_no_file_and_runs_no_python(effect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="a graph may not run Python, use files"):
        load(X, text("path", "out.txt"), effect, node("y", "Neg", "x", "^effect"), outputs="y")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.quick
def test_a_graph_reads_only_the_files_beside_it(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for path in (tmp_path / "secret", folder / ".hidden", folder / "words"):
        path.write_text(path.name)
    (folder / "link").symlink_to(tmp_path / "secret")
    data = serialized(
        node("path", "Placeholder", dtype="type: DT_STRING"), node("y", "ReadFile", "path")
    )
    (folder / "graph.pb").write_bytes(data)
    model = saved_model.load_graph(folder / "graph.pb")
    assert model(str(folder / "words"))["y:0"] == b"words"
    for name in ("../secret", "link", ".hidden"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            model(f"{folder}/{name}")
    with pytest.raises(ValueError, match="outside the model's folder"):
        saved_model.load_graph(data)(str(folder / "words"))


@pytest.mark.quick
def test_an_asset_may_not_link_out_of_the_folder(tmp_path):
    folder = shutil.copytree(DIGITS, tmp_path / "model")
    (tmp_path / "secret").write_text("secret")
    (folder / "assets").mkdir()
    (folder / "assets" / "words.txt").symlink_to(tmp_path / "secret")
    with pytest.raises(ValueError, match="is a link out of the model's folder"):
        saved_model.load(folder)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ([], {}, r"the inputs \['x:0'\] are missing"),
        ([1, 2], {}, r"takes the inputs \['x:0'\], got 2"),
        ([], {"y": 1}, r"'y' is no input; the model takes \['x:0'\]"),
        ([1], {"x:0": 1}, "'x:0' is given twice"),
        ([np.ones(2, "f")], {}, r"the input 'x:0' must have shape \(None, 2\), got \(2,\)"),
        ([np.ones((1, 2), "i")], {}, "the input 'x:0' must be float32, got int32"),
        ([[[1, 2]]], {"state": {"v": 1}}, r"state must have the keys \[\]"),
    ],
)
def test_a_wrong_call_names_the_right_one(inputs, named, message):
    with pytest.raises((TypeError, ValueError), match=message):
        load(X, node("y", "Neg", "x"))(*inputs, **named)


@pytest.mark.quick
def test_a_wrong_path_or_name_is_explained(tmp_path):
    for attempt, message in [
        (lambda: saved_model.load(DIGITS.parent), "there is one in .*digits_model"),
        (lambda: saved_model.load(Path(__file__)), "it is a file"),
        (lambda: saved_model.load_graph(DIGITS), "it is a SavedModel"),
        (lambda: saved_model.load_graph(b""), "the file holds no graph"),
        (lambda: saved_model.load(DIGITS, signature="x"), r"one of \['serve', 'serving_default'\]"),
        (lambda: saved_model.load(DIGITS, inputs="image"), "the nearest is 'images'"),
        (lambda: load(X, node("y", "Neg", "x"), outputs="y:1"), "that node has 1 outputs"),
        (lambda: load(X, node("y", "Neg", "x"), inputs=[]), r"the outputs need \['x:0'\]"),
    ]:
        with pytest.raises((FileNotFoundError, ValueError), match=message):
            attempt()
    shutil.copy(DIGITS / "saved_model.pb", tmp_path)
    with pytest.raises(ValueError, match="variables/ folder has no tensor"):
        saved_model.load(tmp_path)


@pytest.mark.quick
def test_under_a_trace_the_error_names_the_node_and_the_cut():
    nodes = X, node("a", "Neg", "x"), node("b", "Where", "a"), node("c", "Neg", "b")
    x = np.float32([[0, 2]])
    assert load(*nodes)(x)["c:0"].tolist() == [[0, -1]]
    with pytest.raises(
        ValueError, match=r"node 'b': Where.* outputs=\['a:0'\] .* inputs=\['b:0'\]"
    ):
        jax.jit(load(*nodes))(x)


def doubling(depth):
    """Each function calls the one before it twice."""
    first = function("f0", "a")
    return [first] + [
        function(
            f"f{i + 1}", "q:output:0", call("p", f"f{i}", "a"), call("q", f"f{i}", "p:output:0")
        )
        for i in range(depth)
    ]


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], [], "a cycle through the node"),
        ([call("y", "f", "x")], [function("f", "c:output:0", call("c", "f", "a"))], "calls itself"),
        ([call("y", "f40", "x")], doubling(40), "has over 2000000 nodes"),
        ([call("y", "f60", "x")], doubling(60), "nested over 50 deep"),
        ([constant("y", "DT_FLOAT", "float_val: 1", 2**20, 2**20)], [], "over its limit"),
        ([constant("y", "DT_FLOAT", 'tensor_content: "abcd"', 2**40)], [], "cannot have 4 bytes"),
        ([node("y", "Split", "x", "x", num_split=f"i: {2**40}")], [], "num_split must be from"),
        ([node("y", "Neg", "x", "x")], [], "Neg takes 1 inputs, got 2"),
        ([node("y", "Neg", "x:3")], [], "Placeholder|not among the inputs"),
        ([node("y", "Cast", "x")], [], "Cast lacks its attribute 'DstT'"),
        ([node("y", "VariableV2", dtype=FLOAT, shape="shape {}")], [], "no value for the variable"),
    ],
)
def test_an_impossible_graph_is_refused_at_load(nodes, functions, message):
    with pytest.raises(ValueError, match=message):
        load(X, *nodes, functions=functions, outputs="y")


def test_a_long_chain_needs_no_recursion():
    graph = GraphDef.FromString(serialized(X))
    for number in reversed(range(50_000)):
        source = f"n{number - 1}" if number else "x"
        graph.node.add(name=f"n{number}", op="Identity" if number % 1000 else "Neg", input=[source])
    model = saved_model.load_graph(graph.SerializeToString())
    assert model([[1, 2]])["n49999:0"].tolist() == [[1, 2]]


LOOP = [
    X,
    constant("limit", "DT_FLOAT", "float_val: 9"),
    constant("axes", "DT_INT32", "int_val: [0, 1]", 2),
    node("in", "Enter", "x", frame_name='s: "f"'),
    *(
        node(f"{n}_in", "Enter", n, frame_name='s: "f"', is_constant="b: true")
        for n in ("limit", "axes")
    ),
    node("merge", "Merge", "in", "next", N="i: 2"),
    node("sum", "Sum", "merge", "axes_in"),
    node("less", "Less", "sum", "limit_in"),
    node("cond", "LoopCond", "less"),
    node("switch", "Switch", "merge", "cond"),
    call("twice", "f", "switch:1"),
    node("next", "NextIteration", "twice"),
    node("y", "Exit", "switch"),
]
TWICE = [function("f", "add:z:0", node("add", "AddV2", "a", "a"))]


def outcomes(load, files):
    for data in files:
        try:
            yield str(load(data)) and "loaded"
        except ValueError:
            yield "refused"


def test_a_damaged_graph_is_loaded_or_refused():
    data = serialized(*LOOP, functions=TWICE)
    load = functools.partial(saved_model.load_graph, outputs="y")
    assert load(data)([[1, 1]])["y"].tolist() == [[8, 8]]
    assert set(outcomes(load, mutated(data, 2000))) == {"loaded", "refused"}


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index"])
def test_a_damaged_saved_model_is_loaded_or_refused(tmp_path, name):
    folder = shutil.copytree(DIGITS, tmp_path / "model")

    def load(data):
        (folder / name).write_bytes(data)
        return saved_model.load(folder)

    data = (DIGITS / name).read_bytes()
    assert "refused" in set(outcomes(load, [data[: len(data) // 2], *mutated(data)]))
