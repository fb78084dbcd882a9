"""Packs a built library as a Python package of typed functions."""

import base64
import hashlib
import re
import sysconfig
import zipfile
from pathlib import Path

from oneop import _signatures
from oneop._author.project import Project
from oneop._library import LibraryFile

# It outlives the oneop that wrote it, so it uses only the public interface.
_MODULE = '''"""The operators of {file}, as typed PyTorch functions."""

from pathlib import Path

import oneop


def library_path():
    """The library's file, for ONNX Runtime, TensorRT or libtorch to load."""
    return str(Path(__file__).with_name("{file}"))


_library = oneop.load(library_path())
__all__ = dir(_library)


def __getattr__(name):
    function = globals()[name] = getattr(_library, name)  # this imports PyTorch
    function.__module__ = __name__
    return function
'''


def pack(project: Project, library: Path, folder: Path) -> Path:
    """Writes the wheel into `folder`."""
    metadata = project.metadata
    distribution = re.sub(r"[^A-Za-z0-9]+", "_", metadata.get("name", project.name)).lower()
    version = re.sub(r"[^A-Za-z0-9.+!]+", "_", metadata.get("version", "0"))
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    fields = [("Metadata-Version", "2.1"), ("Name", distribution), ("Version", version)]
    fields += [("Summary", metadata["description"])] if "description" in metadata else []
    fields += [("Requires-Dist", it) for it in metadata.get("dependencies", ["oneop"])]

    stub = _signatures.stub(LibraryFile(library).forward_operators)
    info = f"{distribution}-{version}.dist-info"
    texts = {
        f"{project.name}/__init__.py": _MODULE.format(file=project.file_name),
        f"{project.name}/__init__.pyi": f"{stub}\ndef library_path() -> str: ...\n",
        f"{project.name}/py.typed": "",
        f"{info}/METADATA": "".join(f"{key}: {' '.join(it.split())}\n" for key, it in fields),
        f"{info}/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: oneop\nRoot-Is-Purelib: false\nTag: {tag}\n"
        ),
    }
    files = {f"{project.name}/{project.file_name}": library.read_bytes()}
    files |= {name: text.encode() for name, text in texts.items()}
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{distribution}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
