"""The Python package's imports point down, counting those inside functions."""

import ast
import graphlib

from places import ROOT

PACKAGE = ROOT / "python" / "oneop"
# From the bottom. A module may import from its own layer and from those before it.
LAYERS = [
    {"_errors"},
    {"_core"},
    {"_hosts"},
    {"_build"},
    {"_library"},
    {"ops", "nn", "onnx", "numpy", "jax", "openvino"},
    {"transformers"},
    {"_check"},
    {"testing"},
    {""},  # oneop/__init__.py
    {"cli", "__main__", "_pyinstaller"},
]


def name_of(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


# The links are the built-in operators' references, which are no modules.
PATHS = [path for path in PACKAGE.rglob("*.py") if not path.is_symlink()]
MODULES = {name_of(path): ast.parse(path.read_text()) for path in PATHS}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


IMPORTS = {name: set(imported(tree)) & set(MODULES) for name, tree in MODULES.items()}


def layer(module):
    top = f"{module}.".split(".")[1]
    return next(number for number, members in enumerate(LAYERS) if top in members)


def test_no_import_points_up():
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert len(pairs) > 100
    assert [(module, other) for module, other in pairs if layer(other) > layer(module)] == []


def test_imports_form_no_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_the_core_imports_no_runtime():
    for name, tree in MODULES.items():
        if name.startswith("oneop._core"):
            roots = {module.split(".")[0] for module in imported(tree)}
            assert not roots & {"torch", "onnx", "onnxruntime", "numpy"}, name
