"""The manual's code runs, its listings are the real files, and its reference is current."""

import re
import runpy
import textwrap

import pytest
from places import ROOT
from support import blocks, cli, python, run


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/examples.md",
        "docs/loops.md",
        "docs/gradients.md",
        "docs/selecting.md",
        "docs/lower-level.md",
        "docs/porting.md",
        "docs/adding-a-host.md",
    ],
)
def test_each_listing_is_part_of_a_file_that_the_page_links_to(page):
    text = (ROOT / page).read_text()
    targets = [(ROOT / page).parent / name for name in re.findall(r"\]\(([^)#: ]+)\)", text)]
    sources = [path.read_text() for path in targets if path.suffix not in (".md", ".png")]
    languages = ("cpp",) if page == "README.md" else ("cpp", "cmake", "python")
    listings = [block for language in languages for block in blocks(page, language)]
    assert listings
    for listing in listings:
        forms = listing, textwrap.indent(listing, "  ")
        assert any(form in source for form in forms for source in sources), listing


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_from_nothing_to_onnx_runtime(page, tmp_path):
    cli("new", "my_ops", cwd=tmp_path)
    run("oneop", "build", "my_ops", cwd=tmp_path)
    code = blocks(page, "python")
    assert code
    python("\n".join(code), cwd=tmp_path)
    if page != "README.md":
        assert blocks(page, "cpp")[0] in (tmp_path / "my_ops" / "square_plus.cc").read_text()
        assert code[0] in (tmp_path / "my_ops" / "reference.py").read_text()


def test_the_claims_about_opencv_kornia_and_torchvision():
    code = blocks("docs/from-opencv.md", "python")
    assert sum(block.count("assert") for block in code) >= 10
    python("\n".join(code))


def test_the_pages_on_numpy_and_jax():
    code = "\n".join(blocks("docs/numpy.md", "python") + blocks("docs/jax.md", "python"))
    output = python(f"{code}\nprint(batch[0, 50, 50], slope.shape)").stdout
    assert output == "[  0 128 128] (3, 3)\n"


def test_the_page_on_pytorch():
    code = "\n".join(blocks("docs/pytorch.md", "python"))
    output = python(
        f"{code}\nprint(curvature.unique().tolist(), tangent.sum().item(), *hidden.shape)"
    )
    assert output.stdout == "[2.0] 24.0 5 2 4\n"


def test_the_reference_is_current():
    pages = runpy.run_path(ROOT / "tools" / "write_reference.py")["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run `make docs`"


def test_a_broken_link_fails_the_site(tmp_path):
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    with (tmp_path / "docs" / "choosing.md").open("a") as page:
        page.write("\n[a file](../ops/absent.cc) and [a heading](tutorial.md#absent)\n")
    done = run("mkdocs", "build", "--strict", cwd=tmp_path, check=False)
    assert done.returncode != 0
    warnings = [line for line in done.stderr.splitlines() if line.startswith("WARNING")]
    assert len(warnings) == 2
    assert all("absent" in line for line in warnings)
