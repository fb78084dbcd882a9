"""Tells PyInstaller of the library file, and of the modules that oneop imports by name."""

from PyInstaller.utils.hooks import collect_dynamic_libs, collect_submodules, copy_metadata

binaries = collect_dynamic_libs("oneop")
datas = copy_metadata("oneop")
# A frozen program runs built libraries, and needs none of the tools for authors.
_NAMES = ("_build", "_check", "_pyinstaller", "cli", "testing", "__main__")
_TOOLS = tuple(f"oneop.{name}" for name in _NAMES)
hiddenimports = collect_submodules("oneop", lambda name: not name.startswith(_TOOLS), "ignore")
# These are large, so each is bundled only if the program itself imports it.
_RUNTIMES = ["jax", "onnx", "onnxruntime", "onnxscript", "openvino", "torch", "transformers"]
excludedimports = [*_RUNTIMES, *_TOOLS]
