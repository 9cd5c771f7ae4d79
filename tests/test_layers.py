"""A subject imports from the layers above it, and from its own without a cycle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "jaxops" / "_src"


def documented_layers():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    lines = page.split("```")[1].strip().splitlines()
    return {name: depth for depth, line in enumerate(lines) for name in re.findall(r"(\w+)/", line)}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_subjects_keep_to_their_layers():
    layers, uses = documented_layers(), {}
    for path in SOURCE.glob("*/**/*.py"):
        subject = path.relative_to(SOURCE).parts[0]
        ours = [name.split(".") for name in imported_modules(path) if name.startswith("jaxops")]
        assert all(name[1:2] == ["_src"] for name in ours), f"{path} imports a public module"
        others = {name[2] for name in ours} - {subject}
        assert all(layers[other] <= layers[subject] for other in others), path
        uses.setdefault(subject, set()).update(others)
    assert set(graphlib.TopologicalSorter(uses).static_order()) == set(layers)


def test_the_source_needs_neither_tensorflow_nor_private_parts_of_jax():
    names = {name for path in SOURCE.parent.rglob("*.py") for name in imported_modules(path)}
    assert "jax.numpy" in names
    assert [name for name in names if re.match(r"tensorflow\b|jax(lib)?\._", name)] == []


def test_no_files_import_each_other_in_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
    }
    uses = {
        module: {
            part for name in imported_modules(path) for part in (name, name.rpartition(".")[0])
        }
        & modules.keys()
        for module, path in modules.items()
    }
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) == len(modules)
