"""An author's workflow, with only the compiler that the extra brings."""

import importlib.util
import json
from pathlib import Path

import pytest

import oneop

SUFFIX = Path(oneop.library_path()).suffix


@pytest.fixture
def command(python):
    python("-m", "oneop", "new", "my_ops")
    return lambda *words, **options: python("-m", "oneop", *words, **options)


def edit(place, old, new):
    source = place / "my_ops" / "square_plus.cc"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def cells(report):
    found = json.JSONDecoder().raw_decode(report)[0]["cells"]
    return {cell["runtime"]: cell for cell in found}


def test_the_tutorial(command, python, listings):
    assert f"libmy_ops{SUFFIX}" in command("build", "my_ops")
    found = cells(command("check", "my_ops", "--json"))
    for column in ("eager", "gradient", "compile", "onnxruntime", "numpy"):
        assert found[column]["status"] == "passed"
    assert "square_plus" in command("bench", "my_ops")
    lines = "\n".join(listings("docs/tutorial.md")).replace(".so", SUFFIX).splitlines()
    has_jax = importlib.util.find_spec("jax") is not None
    python("-c", "\n".join(line for line in lines if has_jax or "jax" not in line))

    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", "./my_ops")
    use = "import site; site.addsitedir('site'); import my_ops, torch"
    assert "tensor([1.])" in python("-c", f"{use}; print(my_ops.square_plus(torch.zeros(1)))")


@pytest.mark.parametrize("origin", ["my_ops", f"my_ops/build/libmy_ops{SUFFIX}"])
def test_a_reload_while_the_file_is_held(command, python, origin):
    source = f"""
import pathlib, subprocess, sys, oneop, torch
source = pathlib.Path("my_ops/square_plus.cc")
text = source.read_text()
for b in (4, 16, 36, 4):
    source.write_text(text.replace("b = 4", f"b = {{b}}"))
    subprocess.check_output([sys.executable, "-m", "oneop", "build", "my_ops"])
    print(oneop.load({origin!r}).square_plus(torch.zeros(1)).item(), end=" ")
"""
    assert python("-c", source).startswith("1.0 2.0 3.0 1.0 ")


def test_a_header_is_found_by_the_folders_path_in_any_code_page(command, place):
    (place / "my_ops" / "b.h").write_text("#define B 4")
    edit(place, "struct Sq", "#include <b.h>\nstruct Sq")
    assert f"libmy_ops{SUFFIX}" in command("build", place / "my_ops", utf8=False)


def test_a_mistake_is_shown_in_the_authors_file(command, place):
    edit(place, "oneop::sqrt", "std::sqrt")
    message = command("build", "my_ops", fails=True)
    assert f"{place / 'my_ops' / 'square_plus.cc'}:" in message
    assert "call oneop::sqrt, not std::sqrt" in message


def test_the_check_outlives_a_kernel_that_crashes(command, place):
    edit(place, "    return (x +", "    if (b > 0) __builtin_trap();\n    return (x +")
    found = cells(command("check", "my_ops", "--json", "--quick", fails=True))
    assert found["eager"]["status"] == "failed"
    assert found["numpy"]["reason"] == "the kernel failed in eager"
