"""The manual's code runs, and its listings are the real files."""

import re

import pytest
from support import ROOT, blocks, cli, python, run

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("ops/*/*.md"),
]
TEMPLATE = ROOT / "python" / "oneop" / "_build" / "template"


def test_listings_are_the_template():
    for page in ("README.md", "docs/tutorial.md"):
        assert blocks(page, "cpp")[0] in (TEMPLATE / "square_plus.cc").read_text()
    example = (ROOT / "examples" / "rms_norm" / "rms_norm.cc").read_text()
    assert blocks("docs/writing-operators.md", "cpp")[0] in example


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_from_nothing_to_onnx_runtime(page, tmp_path):
    cli("new", "my_ops", cwd=tmp_path)
    run("oneop", "build", "my_ops", cwd=tmp_path)
    code = blocks(page, "python")
    assert code
    python("\n".join(code), cwd=tmp_path)
    if page != "README.md":
        assert code[0] in (tmp_path / "my_ops" / "reference.py").read_text()


def test_the_claims_about_opencv_kornia_and_torchvision():
    code = blocks("docs/from-opencv.md", "python")
    assert sum(block.count("assert") for block in code) >= 10
    python("\n".join(code))


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        for target in re.findall(r"\]\(([^)#:]+)[#)]", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_line_counts_are_current():
    rows = re.findall(
        r"\]\(\.\./([\w/.]+\.cc)\) \| (\d+) \|", (ROOT / "docs" / "tutorial.md").read_text()
    )
    assert len(rows) >= 4
    assert {path: int(count) for path, count in rows} == {
        path: len((ROOT / path).read_text().splitlines()) for path, _ in rows
    }
