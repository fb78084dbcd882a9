"""`oneop build` misses no change, and compiles no more than it must."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import cli, edit, run, value_at_zero

from oneop._core import system
from oneop._core.project import Project


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Each command that the compiler is given."""
    path, wrapper = tmp_path / "compiles", tmp_path / "c++"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {path}\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    path.touch()
    monkeypatch.setenv("CXX", str(wrapper))
    monkeypatch.delenv("CMAKE_CXX_COMPILER_LAUNCHER", raising=False)
    return path


def use_as_b(folder, expression, head="", **flags):
    edit(folder / "square_plus.cc", "float b = 4", f"float b = {expression}")
    edit(folder / "square_plus.cc", "struct SquarePlus", f"{head}\nstruct SquarePlus")
    for name, values in flags.items():
        edit(folder / "pyproject.toml", f"{name} = []", f"{name} = {json.dumps(values)}")


def test_the_cache_under_interruption_concurrency_and_edits(folder, tmp_path, log):
    outside = tmp_path / "shared.h"
    outside.write_text("#define B 4\n")
    edit(
        folder / "square_plus.cc",
        "struct SquarePlus {\n  float b = 4",
        '#include "../../shared.h"\nstruct SquarePlus {\n  float b = B',
    )

    def start():
        command = [
            sys.executable,
            "-c",
            "import oneop, sys; oneop.load(sys.argv[1])",
            folder,
        ]
        return subprocess.Popen(command, start_new_session=True)

    victim = start()
    while "unit_" not in log.read_text() and victim.poll() is None:
        time.sleep(0.02)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.wait()
    assert [process.wait() for process in [start() for _ in range(3)]] == [0, 0, 0]
    assert start().wait() == 0
    assert log.read_text().count("-shared") == 1

    outside.write_text("#define B 16\n")
    assert value_at_zero(folder) == 2


def test_only_what_changed_is_compiled(folder, log):
    def compiled(*options):
        log.write_text("")
        cli("build", folder, *options)
        commands = log.read_text().splitlines()
        return sorted(
            "identity" if "identity" in line else "source"
            for line in commands
            if " -c " in line and "library.dir" in line
        )

    (folder / "helper.cc").write_text("int helper() { return 1; }")
    assert compiled() == ["identity", "source", "source"]
    assert compiled() == []
    assert log.read_text() == ""
    edit(folder / "helper.cc", "1", "2")
    assert compiled() == ["source"]
    edit(folder / "reference.py", "/ 2", "* 0.5")
    assert compiled() == ["identity"]
    assert compiled("--force") == ["identity", "source", "source"]


def test_a_static_library_and_a_system_header_are_watched(folder, tmp_path):
    def archive(value):
        (tmp_path / "k.cc").write_text(f"int k() {{ return {value}; }}")
        run("c++", "-fPIC", "-c", "k.cc", cwd=tmp_path)
        run("ar", "rc", "libk.a", "k.o", cwd=tmp_path)

    header = tmp_path / "system headers" / "k.h"
    header.parent.mkdir()
    header.write_text("#define K 1")
    archive(4)
    flags = {"compile_flags": [f"-isystem{header.parent}"], "link_flags": [f"-L{tmp_path}", "-lk"]}
    use_as_b(folder, "K * k()", "#include <k.h>\nint k();", **flags)
    assert value_at_zero(folder) == 1
    archive(16)
    assert value_at_zero(folder) == 2
    header.write_text("#define K 4")
    os.utime(header, (0, 0))  # as if restored from a backup
    assert value_at_zero(folder) == 4


def test_a_file_of_flags_is_watched(folder, tmp_path):
    flags = tmp_path / "flags"
    use_as_b(folder, "B", compile_flags=[f"@{flags}"])
    assert str(flags) in cli("build", folder, check=False).stderr
    for b, root in ((4, 1), (16, 2)):
        flags.write_text(f"-O0\n'-DB=({b} + 0)'\n")
        assert value_at_zero(folder) == root


def test_a_swapped_folder_and_a_header_that_hides_another(folder, tmp_path):
    for name, value in (("headers", 4), ("older", 16)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "b.hh").write_text(f"#define B {value}")
    (tmp_path / "first").mkdir()
    flags = ["-I", f"{tmp_path}/first", f"-I{tmp_path}/headers", "-O0"]
    use_as_b(folder, "B", '#include "b.hh"', compile_flags=flags)
    assert value_at_zero(folder) == 1
    shutil.rmtree(tmp_path / "headers")
    (tmp_path / "older").rename(tmp_path / "headers")
    assert value_at_zero(folder) == 2
    (tmp_path / "first" / "b.hh").write_text("#define B 64")
    assert value_at_zero(folder) == 4
    (folder / "b.hh").write_text("#define B 36")
    assert value_at_zero(folder) == 3


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
@pytest.mark.parametrize("cache", ["plain", "with a space"])
def test_a_compiler_cache_hides_no_edit_of_a_copied_folder(folder, tmp_path, monkeypatch, cache):
    monkeypatch.setenv("ONEOP_CACHE", str(tmp_path / cache))
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    use_as_b(folder, "4", compile_flags=["-O0"])
    copy = shutil.copytree(folder, tmp_path / "copy" / folder.name)
    assert value_at_zero(folder) == value_at_zero(copy) == 1
    edit(copy / "square_plus.cc", "b = 4", "b = 16")
    assert value_at_zero(copy) == 2


def test_an_edit_while_the_compiler_runs(folder, tmp_path, log):
    """The compiler's wrapper changes the header once, just after it has been read."""
    header = tmp_path / "b.h"
    header.write_text("#define B 4")
    use_as_b(folder, "B", f'#include "{header}"', compile_flags=["-O0"])
    change = f"grep -q 16 {header} || echo '#define B 16' > {header}"
    edit(
        tmp_path / "c++",
        'exec c++ "$@"',
        f'c++ "$@" || exit\ncase "$*" in *-c*unit_*) {change};; esac',
    )
    assert value_at_zero(folder) == 2


def test_a_damaged_cache_is_never_copied_out(folder):
    library = Path(cli("build", folder).stdout.strip())
    good = library.read_bytes()
    for pattern in ("*.so", "*.o", "*"):
        for path in Path(os.environ["ONEOP_CACHE"]).rglob(pattern):
            if path.is_file() and not path.is_symlink():
                path.write_bytes(b"")
        cli("build", folder)
        assert library.read_bytes() == good


def test_the_cache_drops_old_entries_and_nothing_else(folder):
    cache = Path(os.environ["ONEOP_CACHE"])
    for name in (f"old-{'0' * 20}", "not ours"):
        (cache / name).mkdir(parents=True)
        (cache / name / "lock").touch()
        os.utime(cache / name / "lock", (0, 0))
    cli("build", folder)
    assert sorted(path.name[:7] for path in cache.iterdir()) == ["my_ops-", "not our"]


def test_no_source_is_left_out_in_silence(folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    source = (folder / "square_plus.cc").read_text().replace("SquarePlus", "Other")
    (tmp_path / "elsewhere" / "other.cxx").write_text(source.replace("square_plus", "other"))
    (folder / "ops").mkdir()
    (folder / "ops" / "dist").symlink_to(tmp_path / "elsewhere")
    for generated, marker in (("dist", "x.whl"), ("cmake-build-debug", "CMakeCache.txt")):
        (folder / generated).mkdir()
        (folder / generated / marker).touch()
        (folder / generated / "trial.cc").write_text("#error")
    (folder / "loop").symlink_to(folder)
    (folder / "kernel.cu").write_text("__global__ void kernel() {}")
    no_nvcc = {"ONEOP_NO_CUDA": "", "CUDA_HOME": "", "PATH": "/usr/bin:/bin"}
    done = cli("info", folder, env=no_nvcc)
    assert "\nother(" in done.stdout
    assert ("kernel.cu is left out" in done.stderr) != bool(shutil.which("nvcc", path="/usr/bin"))


def test_a_name_that_cmake_takes_for_false(folder):
    edit(folder / "pyproject.toml", '"my_ops"  #', '"off"  #')
    assert cli("info", folder).stdout.split()[:2] == ["library", "off,"]


def test_a_cache_that_cmake_cannot_work_in(folder, tmp_path):
    done = cli("build", folder, env={"ONEOP_CACHE": tmp_path / "cache[1]"}, check=False)
    assert "set ONEOP_CACHE to a plainer path" in done.stderr


def test_the_authors_warnings_are_shown(folder, tmp_path):
    """Where `make` has found ccache, the copy's come from there."""
    edit(folder / "square_plus.cc", 'op.input("x")', 'int idle = 0; op.input("x")')
    for each in (folder, shutil.copytree(folder, tmp_path / "copy" / folder.name)):
        assert f"{each}/square_plus.cc:8:9: warning: unused variable" in cli("build", each).stderr


def test_compile_commands_name_the_authors_own_files(folder):
    use_as_b(folder, "B", compile_flags=["-DB=4"])
    cli("build", folder)
    (entry,) = json.loads((folder / "build" / "compile_commands.json").read_text())
    assert entry["file"] == str(folder / "square_plus.cc")
    run(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])


def test_a_debugger_finds_the_source_of_a_debug_build(folder):
    gdb = shutil.which("gdb") or pytest.skip("needs gdb")
    library = cli("build", folder, "--debug").stdout.strip()
    listing = run(gdb, "-batch", "-ex", "list square_plus.cc:1,20", library, cwd="/").stdout
    assert "oneop::sqrt(x * x + b)" in listing


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        (r'-DA=\"text\" "-DB=\"two words\""', ['-DA="text"', '-DB="two words"']),
        ("""-DA='"text"' '-DB=(1 + 2)' #x""", ['-DA="text"', "-DB=(1 + 2)", "#x"]),
        (r'-IC:\new -I"\\host\Bob' "'" r's files"', [r"-IC:\new", r"-I\\host\Bob's files"]),
    ],
)
def test_a_file_of_flags_keeps_its_quotes_and_paths_on_windows(folder, line, flags, monkeypatch):
    (folder / "flags").write_text(line)
    use_as_b(folder, "4", compile_flags=[f"@{folder / 'flags'}"])
    monkeypatch.setattr(system, "IS_WINDOWS", True)
    assert Project.read(folder).compile_flags == flags
    assert system.split_command(r"C:\Bob's\zig.exe c++") == [r"C:\Bob's\zig.exe", "c++"]
