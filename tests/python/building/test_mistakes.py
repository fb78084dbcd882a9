"""An author's common mistakes each get a short message that names the cure."""

import pytest
from places import FIXTURES, ROOT
from support import cli, edit, place_of, run

from oneop._build import diagnostics
from oneop._core.platforms import PLATFORMS
from oneop._core.toolchain import Toolchain

TEMPLATE = ROOT / "python" / "oneop" / "_build" / "template" / "square_plus.cc"
RECURRENCE = FIXTURES / "snippets" / "recurrence.cc"
DERIVED = FIXTURES / "snippets" / "derived.cc"
TERM = "total += a * a;"
STEP = "h = a * h + (1 - a) * x(b, t, c);"
FLAGS = "-std=c++17", f"-I{ROOT}/include"
RULE = "(const oneop::Shape& x, oneop::Shape& y)"
TENSORS = "oneop::In<float>, oneop::Out<float>) const {}"
ROWS = "(const oneop::Row&, oneop::RowIn<float>, oneop::RowOut<float>)"


def member(text):
    return "float b = 4;", f"float b = 4; {text}"


@pytest.fixture(scope="module", params=["gcc", pytest.param("zig", marks=pytest.mark.platforms)])
def precompiled(request, tmp_path_factory):
    """A command that parses a source, with the toolkit's headers read already."""
    header = tmp_path_factory.mktemp("precompiled") / "toolkit.h"
    header.write_text("#include <oneop/oneop.h>\n")
    if request.param == "zig":  # Clang words its errors differently
        zig = Toolchain.zig(PLATFORMS["linux-x86_64"]).cxx
        return *zig, *FLAGS, "-c", "-o", header.with_suffix(".o")
    run("c++", *FLAGS, "-xc++-header", header, "-o", f"{header}.gch")
    return "c++", *FLAGS, "-include", header, "-fsyntax-only"


def complaint(precompiled, tmp_path, original, old, new):
    source = tmp_path / "project" / original.name
    source.parent.mkdir()
    source.write_text(original.read_text())
    edit(source, old, new)
    command = *precompiled, f"project/{source.name}"
    done = run(*command, check=False, cwd=tmp_path, env={"LC_ALL": "C"})
    assert done.returncode == 1
    summary = diagnostics.summarize(done.stderr)
    assert len(summary.splitlines()) <= 5
    return summary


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
    assert message in complaint(precompiled, tmp_path, TEMPLATE, old, new)


@pytest.mark.xdist_group("precompiled")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (STEP, f"if (a > 0.5F) {STEP}", "cannot steer an if"),
        (STEP, "h = a > 0.5F ? h : a;", "Choose with oneop::where"),
        (STEP, "if (c < 3) h = a;", "cannot steer an if"),
        (STEP, "float one = a; h = one;", "does not fit in one number"),
        (STEP, "y(b, t, 0) = a;", "does not fit in one number"),
        (STEP, "y.if_inside(b, t, 0) = a;", "does not fit in one number"),
        (STEP, "float total = 0; total += a;", "Declare it as oneop::Varying<T, Lane>"),
        (STEP, "h = std::exp(a);", "Call oneop::exp, not std::exp"),
        (STEP, "h = x(b, t, a);", "a coordinate is an integer"),
        (STEP, "y(b, t, c) += h;", "a half type would round after every step"),
        (STEP, "T total = 0; total += x(b, t, 0);", "Accumulate in a oneop::Compute<T>"),
        (STEP, "auto&& kept = y(b, t, c); kept = h;", "Assign to y(...) itself"),
        (STEP, "y(b, t, oneop::cast<int>(a)) += h;", "Take the output as oneop::SumOut<T>"),
        (STEP, "auto twice = c; twice = twice * 2;", "as oneop::Varying<T, Lane>"),
        ("y(b, t, c) = h;", "y(b, t, c) = undeclared;\nif (a > 0) h = a;", "c) = undeclared;"),
        ("Out<T> y) const", "Out<T> y, oneop::Scratch<int>) const", "array of oneop::Varying"),
        (STEP, "h = oneop::Random(1).uniform(a);", "a random number's index is an integer"),
        ("int64_t b, Lane c", "Lane b, Lane c", "One of them may be a Lane"),
        ("int64_t b, Lane c", "int b, Lane c", "Each coordinate is an int64_t"),
    ],
)
def test_those_with_lanes(precompiled, tmp_path, old, new, message):
    summary = complaint(precompiled, tmp_path, RECURRENCE, old, new)
    assert message in summary
    if old == STEP:
        assert place_of(RECURRENCE, STEP) in summary


@pytest.mark.xdist_group("precompiled")
@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("float kept = weight(k); total += a * kept;", "would lose its gradient"),
        ("total += weight(k) > 0 ? weight(k) : 0.5F;", "oneop::where"),
        ("total += a * std::exp(weight(k));", "oneop::exp"),
        ("total += [](auto v) { if (v > 0) return v * v; return -v; }(weight(k));", "one place"),
        ("total = total * a;", "use oneop::scan"),
        ("total = oneop::max(total, a);", "a variable changes only by += and -="),
        ("total *= a;", "a variable changes only by += and -="),
        ("auto h = a; h = h * a; total += h;", "an auto that depends on an input cannot"),
        ("auto h = a; h += a; total += h;", "declare it as oneop::Varying<T, Lane>"),
        ("y(i) = a; total += y(i);", "cannot read an output"),
        ("y(i) = a; total += y(i) * 2;", "cannot read an output"),
        ("y(i) = a; y(i) *= 2;", "cannot read an output"),
        ("total += a * weight.data[k];", "Read it as x(...)"),
        ("total += [](auto v) { return SQUARES; }(a);", "over 1024 paths"),
    ],
)
def test_those_that_would_give_a_wrong_gradient(precompiled, tmp_path, new, message):
    squares = "[](auto w) { return w * w; }(" * 11 + "v" + ")" * 11
    summary = complaint(precompiled, tmp_path, DERIVED, TERM, new.replace("SQUARES", squares))
    assert message in summary
    assert place_of(DERIVED, TERM) in summary


@pytest.mark.xdist_group("precompiled")
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("scatter_max", "offer(x(e, f), e)", "offer(x(e, f), x(e, f))", "takes the integer"),
        ("scatter_max", "oneop::Winners", "oneop::Out<int64_t>", "Winners"),
        ("scatter_max", ".differentiable", ".twice_differentiable", "cannot follow a MaxOut"),
        ("scatter_max", "(index(e), f)", "(index(e), 0)", "Give each a number of its own"),
        ("farthest_points", '.lanes("n")', ".differentiable()", "scratch"),
    ],
)
def test_those_with_extremes_and_scratch(precompiled, tmp_path, name, old, new, message):
    source = ROOT / "examples" / "gallery" / f"{name}.cc"
    assert message in complaint(precompiled, tmp_path, source, old, new)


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
