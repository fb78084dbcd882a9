"""`oneop new`: a folder with one working operator."""

import keyword
import sys
from pathlib import Path

from oneop._core.project import check_name
from oneop._errors import OneopError

_TEMPLATE = Path(__file__).with_name("template")
# A library's name is also a Python module, a PyTorch namespace and a TensorRT namespace.
_TAKEN = {"aten", "prim", "prims", "onnx", "oneop", "torch", "trt", "tensorrt", "std"}


def create(folder: Path) -> list[Path]:
    name = folder.resolve().name.replace("-", "_").replace(" ", "_")
    check_name(name)
    if name in _TAKEN or name in sys.stdlib_module_names or keyword.iskeyword(name):
        raise OneopError(f"{name!r} cannot name a library: Python or a runtime uses it")
    files = {
        folder / template.name.removesuffix(".in"): template.read_text("utf-8").replace(
            "@NAME@", name
        )
        for template in sorted(_TEMPLATE.iterdir())
        if template.is_file()
    }
    for path in files:
        if path.exists() or path.is_symlink():
            raise OneopError(f"{path} exists already, so nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(content)
    return list(files)
