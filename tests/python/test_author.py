"""The author's workflow: new, build, load, check, bench and info."""

import json
import re
import shutil

import pytest
from support import DATA, ROOT, cli, edit

import oneop


def test_new_build_check_bench_info(folder):
    library = folder / "build" / "libmy_ops.so"
    assert cli("build", folder).stdout == f"{library}\n"
    report = json.loads(cli("check", "--json", folder).stdout)
    assert report["passed"]
    statuses = {cell["runtime"]: cell["status"] for cell in report["cells"]}
    assert statuses.pop("cuda") == "skipped"
    assert set(statuses.values()) == {"passed"}
    assert len(statuses) == 9
    edit(
        folder / "square_plus.cc",
        "float b",
        "using Types = oneop::Types<float, oneop::Half>;\nfloat b",
    )
    times = cli("bench", folder).stdout
    rows = re.findall(r"(float\d+) +│ (forward|\+ backward) +(?:│ [\d.]+ .s +){4}│ [\d.]+x", times)
    assert rows == [
        (dtype, way) for dtype in ("float32", "float16") for way in ("forward", "+ backward")
    ]
    assert "loops all vectorised" in times
    info = cli("info", library).stdout
    assert "CPU only" in info
    assert "b: float = 4.0" in info
    assert "CPU only" in cli("info", folder).stdout  # as ONEOP_NO_CUDA asks


def test_new_never_overwrites(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "reference.py").write_text("precious")
    assert "exists already" in cli("new", tmp_path / "mine", check=False).stderr
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["precious"]
    for name in ("my.ops", "2d", "json", "torch"):
        assert "cannot name a library" in cli("new", tmp_path / name, check=False).stderr


RULE = "(const oneop::Shape& x, oneop::Shape& y)"
TENSORS = "oneop::In<float>, oneop::Out<float>) const {}"
MEMBERS = {
    f"void shape{RULE} const {{ y = x; }}": "never calls shape(). Name it shapes()",
    f"private: void shapes{RULE} const {{ y = x; }} public:": "make shapes() public",
    f"void shapes{RULE} {{ y = x; }}": "mark its member functions const",
    "void shapes(const oneop::Shape&, oneop::Shape) const {}": "declare it as void shapes(",
    "bool check() const { return b > 0; }": "declare it as void check() const",
    f"void cuda({TENSORS}": "declare it as void cuda(const Context&",
    f"void cpu(const oneop::Context&, {TENSORS.replace('In<', 'Out<')}": (
        "cpu() takes the input 'x' as an output"
    ),
}


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("square_plus.cc", "(T x) const", "(T x)", "mark its member functions const"),
        ("square_plus.cc", "element(", "forward(", "an operator needs a kernel"),
        ("square_plus.cc", "float b", "double b", "not a double"),
        (
            "square_plus.cc",
            "float b = 4;",
            "float b = 4; void shapes(const oneop::Shape& x, "
            "oneop::Shape& y) const { if (x[0] == 1) y = x; }",
            "cannot branch on an extent",
        ),
        ("square_plus.cc", "/ 2;", "/ float(oneop::max(int64_t{2}, 1));", "oneop::max<int64_t>"),
        ("square_plus.cc", "/ 2;", "/ two;", "square_plus.cc:14"),
        (
            "square_plus.cc",
            '.input("x")',
            '.input("x").input("z")',
            "element() takes 1 tensors, but must take 2",
        ),
        *[("square_plus.cc", "float b = 4;", f"float b = 4; {a}", b) for a, b in MEMBERS.items()],
        ("square_plus.cc", "ONEOP_REGISTER", "//", "add one with ONEOP_REGISTER"),
        ("reference.py", "return (", "return ((", "reference.py"),
        ("pyproject.toml", "link_flags = []", 'link_flags = "-lm"', "cannot use link_flags"),
        ("pyproject.toml", '"my_ops"  #', '"a\\"); evil(" #', "cannot name a library"),
    ],
)
def test_common_mistakes_get_a_short_message(folder, file, old, new, message):
    edit(folder / file, old, new)
    done = cli("build", folder, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 6


def test_check_finds_planted_faults():
    done = cli("check", "--quick", "--json", DATA / "faults", check=False)
    assert done.returncode == 1
    failed = {
        cell["operator"]: cell
        for cell in json.loads(done.stdout)["cells"]
        if cell["status"] == "failed"
    }
    expected = {
        "wrong_shape": ("eager", "[50], expected torch.float32 [67]", "float32[67]"),
        "wrong_gradient": ("gradient", "grad_x[0] is", "float32[1]"),
        "wrong_in_part": ("gradient", "grad_x[0] is", "float32[1], float32[1]"),
        "bad_reference": ("eager", "reference.py:10: IndexError", "float32[0]"),
        "unwritten": ("eager", "leaves element 64 of y unwritten", "float32[67]"),
        "overrun": ("eager", "writes past the end of y", "float32[1]"),
        "ignores_strides": ("eager", "y[", "float32[3] strides (2,)"),
        "changes_input": ("eager", "writes to its input x", "float32[1]"),
        "crashes": ("eager", "crashed with SIGSEGV", "float32[3]"),
    }
    assert failed.keys() == expected.keys()
    for name, (runtime, reason, call) in expected.items():
        assert (failed[name]["runtime"], failed[name]["call"]) == (
            runtime,
            f"{name}({call})",
        )
        assert reason in failed[name]["reason"]


def test_check_under_sanitizers_catches_a_read_past_an_input(folder):
    assert cli("check", "--sanitize", folder).stdout.count("passed") == 2
    kernel = """template <class T>
  void cpu(const oneop::Context&, oneop::In<T> x, oneop::Out<T> y) const {
    for (int64_t i = 0; i < y.count(); ++i) y.data[i] = element<double>(x.data[i + 1]);
  }
  template <class T>"""
    edit(folder / "square_plus.cc", "template <class T>", kernel)
    edit(folder / "square_plus.cc", 'input("x")', 'input("x").contiguous()')
    report = cli("check", "--sanitize", folder, check=False).stdout
    assert re.search(r"on a read at square_plus.cc:1\d", report), report


def test_check_passes_the_built_in_operators():
    cells = json.loads(cli("check", "--quick", "--json").stdout)["cells"]
    assert {cell["status"] for cell in cells if cell["runtime"] != "cuda"} == {"passed"}


@pytest.mark.parametrize("command", ["build", "check", "bench", "info", "verify", "view", "ascend"])
def test_bad_files_get_one_line(command, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path / "text")
    whole = (
        oneop.library_path()
        if command not in ("verify", "view")
        else DATA / "stored" / "0.1.0.onnx"
    )
    with open(whole, "rb") as file:  # noqa: PTH123
        content = file.read()
    (tmp_path / "truncated").write_bytes(content[: len(content) // 2])
    (tmp_path / "empty").touch()
    (tmp_path / "folder").mkdir()
    for name in ("missing", "text", "truncated", "empty", "folder"):
        done = cli(command, name, check=False, cwd=tmp_path, timeout=120)
        assert done.returncode == 1
        assert re.fullmatch(rf"oneop: .*{name}: .+\n", done.stderr)
