"""An author's common mistakes each get a short message that names the cure."""

import pytest
from places import ROOT
from support import cli, edit, run

from oneop._build import diagnostics

TEMPLATE = ROOT / "python" / "oneop" / "_build" / "template" / "square_plus.cc"
COMPILER = "c++", "-std=c++17", f"-I{ROOT}/include"
RULE = "(const oneop::Shape& x, oneop::Shape& y)"
TENSORS = "oneop::In<float>, oneop::Out<float>) const {}"
ROWS = "(const oneop::Row&, oneop::RowIn<float>, oneop::RowOut<float>)"


def member(text):
    return "float b = 4;", f"float b = 4; {text}"


@pytest.fixture(scope="module")
def precompiled(tmp_path_factory):
    header = tmp_path_factory.mktemp("precompiled") / "toolkit.h"
    header.write_text("#include <oneop/oneop.h>\n")
    run(*COMPILER, "-xc++-header", header, "-o", f"{header}.gch")
    return header


@pytest.mark.xdist_group("precompiled")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(T x) const", "(T x)", "mark its member functions const"),
        ("element(", "forward(", "an operator needs a kernel"),
        ("float b", "double b", "not a double"),
        ("/ 2;", "/ float(oneop::max(int64_t{2}, 1));", "oneop::max<int64_t>"),
        ("oneop::sqrt(", "std::sqrt(", "oneop::sqrt, not std::sqrt"),
        ("(x * x + b)", "(float(x * x + b))", "keep every value that depends on an input as a T"),
        (
            *member(f"void shapes{RULE} const {{ if (x[0] == 1) y = x; }}"),
            "cannot branch on an extent",
        ),
        (*member(f"void shape{RULE} const {{ y = x; }}"), "never calls shape(). Name it shapes()"),
        (*member(f"private: void shapes{RULE} const {{ y = x; }} public:"), "make shapes() public"),
        (*member(f"void shapes{RULE} {{ y = x; }}"), "mark its member functions const"),
        (
            *member("void shapes(const oneop::Shape&, oneop::Shape) const {}"),
            "declare it as void shapes(",
        ),
        (*member("bool check() const { return b > 0; }"), "declare it as void check() const"),
        (*member(f"void cuda({TENSORS}"), "declare it as void cuda(const Context&"),
        (*member(f"void row{ROWS} {{}}"), "mark its member functions const"),
        (*member(f"private: void row{ROWS} const {{}} public:"), "make row() public"),
        (*member("int row(int i) const { return i; }"), "declare it as void row(const Row&"),
    ],
)
def test_those_that_the_compiler_finds(precompiled, tmp_path, old, new, message):
    source = tmp_path / "project" / TEMPLATE.name
    source.parent.mkdir()
    source.write_text(TEMPLATE.read_text())
    edit(source, old, new)
    command = *COMPILER, "-include", precompiled, "-fsyntax-only", f"project/{source.name}"
    done = run(*command, check=False, cwd=tmp_path, env={"LC_ALL": "C"})
    assert done.returncode == 1
    summary = diagnostics.summarize(done.stderr)
    assert message in summary
    assert len(summary.splitlines()) <= 5


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("square_plus.cc", "/ 2;", "/ two;", "my_ops/square_plus.cc:14"),
        ("square_plus.cc", "(T x) const", "(T x)", "mark its member functions const"),
        (
            "square_plus.cc",
            '.input("x")',
            '.input("x").input("z")',
            "element() takes 1 tensors, but must take 2",
        ),
        (
            "square_plus.cc",
            *member(f"void cpu(const oneop::Context&, {TENSORS.replace('In<', 'Out<')}"),
            "cpu() takes the input 'x' as an output",
        ),
        (
            "square_plus.cc",
            '"square_plus"',
            '"name"',
            "'name' cannot name an operator: PyTorch reserves it",
        ),
        ("square_plus.cc", "ONEOP_REGISTER", "//", "add one with ONEOP_REGISTER"),
        ("reference.py", "return (", "return ((", "reference.py"),
        ("pyproject.toml", "link_flags = []", 'link_flags = "-lm"', "cannot use link_flags"),
        ("pyproject.toml", "compile_flags = []", 'compile_flags = ["-Ofast"]', "Remove the flag"),
        ("pyproject.toml", '"my_ops"  #', '"a\\"); evil(" #', "cannot name a library"),
    ],
)
def test_through_the_whole_build(folder, file, old, new, message):
    edit(folder / file, old, new)
    done = cli("build", folder, "--debug", check=False)  # which spares the optimiser
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 6


def test_two_files_with_one_struct_name(folder):
    source = (folder / "square_plus.cc").read_text()
    (folder / "other.cc").write_text(source.replace('"square_plus"', '"other"'))
    refusal = cli("build", folder, "--debug", check=False).stderr
    assert "its struct has the same name as that of" in refusal
