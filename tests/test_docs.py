import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxops
from jaxops._src.base.declaration import ALIASES

ROOT = Path(__file__).parent.parent
NAMESPACES = {"jaxops": jaxops} | {
    name: member
    for name in jaxops.__all__
    if name != "raw_ops" and inspect.ismodule(member := getattr(jaxops, name))
}


def functions(namespace):
    """With the methods of its classes."""
    for name in namespace.__all__:
        member = getattr(namespace, name)
        if inspect.isfunction(member):
            yield name, member
        elif isinstance(member, type):
            for attribute, value in vars(member).items():
                if attribute[0] != "_" and (
                    inspect.isfunction(value) or type(value) is classmethod
                ):
                    yield f"{name}.{attribute}", getattr(member, attribute)


def test_all_functions_are_described_and_most_have_an_example():
    texts = [function.__doc__ for each in NAMESPACES.values() for _, function in functions(each)]
    assert all(texts)
    assert sum(">>>" in text for text in texts) >= 0.7 * len(texts)


@pytest.mark.parametrize("name", ["quantization", "sparse", "summary", "lite", "saved_model"])
def test_the_heart_has_an_example_and_each_argument_everywhere(name):
    lacking = [
        (label, part)
        for label, function in functions(NAMESPACES[name])
        if function not in ALIASES
        for part in [
            ">>>",
            *(f"{x}:" for x in inspect.signature(function).parameters if x != "self"),
        ]
        if part not in function.__doc__
    ]
    assert lacking == []


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_site_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for name, namespace in NAMESPACES.items():
        page = (tmp_path / "reference" / name / "index.html").read_text(encoding="utf-8")
        anchors = set(re.findall(r'id="([\w.]+)"', page))
        assert {f"{namespace.__name__}.{label}" for label, _ in functions(namespace)} <= anchors
    assert "FakeQuantWithMinMaxVars" in (tmp_path / "search" / "search_index.json").read_text(
        "utf-8"
    )
