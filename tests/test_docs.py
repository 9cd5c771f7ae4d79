import re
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
