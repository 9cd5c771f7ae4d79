import re
import subprocess
import sys
from pathlib import Path

from docs import generate_reference

ROOT = Path(__file__).parent.parent


def test_the_reference_is_current():
    written = generate_reference.PAGE.read_text(encoding="utf-8")
    assert written == generate_reference.reference(), "run: python docs/generate_reference.py"


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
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
    assert "sparse_softmax" in (tmp_path / "reference" / "index.html").read_text(encoding="utf-8")
