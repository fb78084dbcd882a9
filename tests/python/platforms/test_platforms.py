"""One library, built here for each platform, and run wherever this machine can run it."""

import json
import re
import sys
import zipfile
from pathlib import Path

import machines
import numpy
import pytest
import torch
from places import FIXTURES, ROOT, built
from support import ENTRY_POINTS, cli, edit, node_model, python, run

import oneop
from oneop._core import binaries

SCRIPT = Path(__file__).with_name("in_runtimes.py")


def build(platform, *options, folder=FIXTURES / "portable"):
    return Path(cli("build", folder, "--platform", platform, *options).stdout.strip())


def own_wheel(platform, folder):
    return run(sys.executable, ROOT / "tools" / "build_wheel.py", folder, platform).stdout.strip()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """From GCC's build, which is compared with NumPy's own functions first."""
    folder, draw = tmp_path_factory.mktemp("expected"), numpy.random.default_rng(0).normal
    x, taps = draw(size=(300, 1001)).astype("f"), draw(size=5).astype("f")
    ops = oneop.load(built("portable"), host="numpy")
    wave, smooth = ops.wave(x), ops.smooth(x, taps)
    assert numpy.allclose(wave, numpy.tanh(x) * numpy.exp(-x * x) + numpy.sin(x), atol=1e-6)
    sums = numpy.array([numpy.convolve(row, taps)[: len(row)] for row in x])
    assert numpy.allclose(smooth, 1 / (1 + numpy.exp(-sums)), atol=1e-6)
    numpy.savez(folder / "values.npz", x=x, taps=taps, wave=wave, smooth=smooth)
    any_shape = torch.float32, None
    models = {
        "wave": node_model("Wave", [any_shape], domain="portable"),
        "smooth": node_model("Smooth", [any_shape] * 2, domain="portable"),
        "count_threads": node_model("CountThreads", [any_shape], domain="portable", expected=2),
    }
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    return folder


@pytest.mark.install
def test_windows_under_wine(expected, tmp_path):
    library = build("windows-x86_64", "--out", tmp_path / "Zoë's ops" / "portable.dll")
    listing = run("objdump", "-p", library).stdout
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", listing, re.MULTILINE)) == ENTRY_POINTS
    needed = re.findall(r"DLL Name: (\S+)", listing)
    assert [name for name in needed if not name.startswith("api-ms-win-crt-")] == ["KERNEL32.dll"]
    with pytest.raises(oneop.LibraryError, match="built for windows-x86_64, and this is linux"):
        oneop.load(library)

    faulty = tmp_path / "faulty"
    cli("new", faulty)
    edit(faulty / "square_plus.cc", 'output("y")', 'output("x")')
    assert "twice" in cli("build", faulty, "--platform", "windows-x86_64", check=False).stderr
    edit(faulty / "square_plus.cc", 'output("x")', 'output("y")')
    named = build("windows-x86_64", "--out", f"{tmp_path}/new/", folder=faulty)
    assert named == tmp_path / "new" / "libfaulty.dll"

    windows, runtimes = machines.windows(), ["onnxruntime", "torch"]
    windows.install("onnxruntime", f"torch=={torch.__version__.partition('+')[0]}")
    paths = map(windows.path, (SCRIPT, library, expected))
    assert windows.run(*paths, *runtimes).split() == runtimes


@pytest.mark.platforms
class TestOthers:
    def test_zig_for_this_linux(self, expected, tmp_path):
        library = build("linux-x86_64", "--no-cuda", "--out", tmp_path)
        needed = re.findall(r"\(NEEDED\).*\[([\w+]+)", run("readelf", "-d", library).stdout)
        assert "libgcc_s" in needed and "libstdc++" not in needed
        for runtime in ("onnxruntime", "numpy", "torch"):
            assert run(sys.executable, SCRIPT, library, expected, runtime).stdout == f"{runtime}\n"

    def test_a_daemon_thread_may_be_in_zigs_library_at_exit(self, tmp_path):
        source = """
            import sys, threading, time, numpy, oneop
            ops, x = oneop.load(sys.argv[1], host="numpy"), numpy.ones(1000, "f")
            def work():
                while True:
                    ops.wave(x)
            for _ in range(4):
                threading.Thread(target=work, daemon=True).start()
            time.sleep(0.2)
        """
        library = build("linux-x86_64", "--no-cuda", "--out", tmp_path)
        assert [python(source, library, check=False).returncode for _ in range(5)] == [0] * 5

    def test_aarch64_under_qemu(self, expected, tmp_path):
        wheel = build("linux-aarch64", "--wheel", tmp_path)
        assert wheel.name == "portable-0-py3-none-manylinux_2_28_aarch64.whl"
        library = zipfile.ZipFile(wheel).extract("portable/libportable.so", tmp_path)
        machine, runtimes = machines.aarch64(), ["onnxruntime", "numpy"]
        machine.install(
            "--reinstall-package=oneop", own_wheel("linux-aarch64", tmp_path), "onnxruntime"
        )
        assert machine.run(SCRIPT, library, expected, *runtimes).split() == runtimes
        warp = "import numpy, oneop; print(oneop.numpy.warp_affine(numpy.arange(4.0)"
        warp += ".reshape(1, 1, 1, 4), numpy.array([[1.0, 0, 1], [0, 1, 0]])).ravel())"
        assert machine.run("-c", warp) == "[0. 0. 1. 2.]\n"

    def test_macos_links_and_exports_only_its_entry_points(self, tmp_path):
        wheel = build("macos-arm64", "--wheel", tmp_path)
        assert wheel.name == "portable-0-py3-none-macosx_13_0_arm64.whl"
        library = Path(zipfile.ZipFile(wheel).extract("portable/libportable.dylib", tmp_path))
        built_in = zipfile.ZipFile(own_wheel("macos-arm64", tmp_path))
        for each in (library, built_in.extract("oneop/lib/liboneop.dylib", tmp_path)):
            self.inspect_dylib(Path(each))

    def inspect_dylib(self, library):
        objdump = "llvm-objdump", "--macho", library
        exports = run(*objdump, "--exports-trie").stdout
        names = set(re.findall(r"^0x\w+ +_(\w+)", exports, re.MULTILINE))
        assert names == ENTRY_POINTS | {"__dso_handle", "_mh_dylib_header"}  # the linker's own
        needed = run(*objdump, "--dylibs-used").stdout
        assert re.findall(r"\t(/\S+)", needed) == ["/usr/lib/libSystem.B.dylib"]
        # PyTorch must not see the table before every operator is in it. Only the constructor that
        # shows it is a single jump.
        pointers = run(*objdump, "--section=__mod_init_func").stdout
        code = run(*objdump, "--disassemble", "--no-show-raw-insn").stdout
        addresses = re.findall(r"^0x\w+ 0x0*(\w+)", pointers, re.MULTILINE)
        jumps = [f" {address}:\tb\t" in code for address in addresses]
        assert len(jumps) > 1 and jumps[-1] and not any(jumps[:-1])
        assert binaries.read_library(library).header.platform == "macos-arm64"
        library.write_bytes(library.read_bytes()[:-1000])
        with pytest.raises(oneop.LibraryError, match="truncated"):
            oneop.load(library)

    def test_zig_notices_edits_and_keeps_flags_whole(self, folder, tmp_path, monkeypatch):
        """A header and a linked object change, and a flag has quotes and backslashes."""
        monkeypatch.undo()  # back to the cache that has Zig's libraries
        header, extra = tmp_path / "a b.h", tmp_path / "extra.o"
        flags = ["-include", str(header), '-DTEXT="\\\\\\"\'#"']
        edit(
            folder / "pyproject.toml", "compile_flags = []", f"compile_flags = {json.dumps(flags)}"
        )
        edit(folder / "pyproject.toml", "link_flags = []", f'link_flags = ["{extra}"]')
        edit(folder / "square_plus.cc", "b = 4", "b = B * factor() * (sizeof TEXT - 1)")
        edit(folder / "square_plus.cc", "struct Sq", 'extern "C" int factor();\nstruct Sq')
        use = "import oneop, sys; print(oneop.load(sys.argv[1], 'numpy').square_plus([0.0])[0])"
        for b, factor, value in ((1, 1, 1), (4, 1, 2), (4, 4, 4)):
            if not header.exists() or f" {b}" not in header.read_text():
                header.write_text(f"#define B {b}")
            if not extra.exists() or factor != 1:
                source = f"int factor() {{ return {factor}; }}"
                run("cc", "-c", "-fPIC", "-xc", "-", "-o", extra, input=source)
            assert python(use, build("linux-x86_64", folder=folder)).stdout == f"{value}.0\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--platform", "amiga"], "windows-x86_64"),
        (["--wheel", ".", "--out", "."], "not allowed with"),
        (["--platform", "macos-arm64", "--manylinux"], "not allowed with"),
        (["--platform", "macos-arm64", "--wheel", ".", "--editable"], "--editable needs"),
        (["--platform", "windows-x86_64", "--tensorrt", "."], "--tensorrt needs CUDA kernels"),
    ],
)
def test_options_that_cannot_be_met(folder, options, message):
    assert message in cli("build", folder, *options, check=False, cwd=folder).stderr


def test_without_the_extra(folder):
    source = "import sys, oneop.cli; sys.modules['ziglang'] = None; oneop.cli.main(sys.argv[1:])"
    done = python(source, "build", folder, "--platform", "macos-arm64")
    assert "install oneop with its [compiler] extra" in done.stderr
