"""Makes the files that a release adds to files/VERSION/. Run it once, on x86-64.

It writes over nothing. test_later_releases.py opens each such folder.
"""

import io
import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np
import torch
from places import ROOT, STORED
from support import cli

import oneop
from oneop import ops
from oneop._hosts.openvino.bridge import own_core

DYNAMIC = torch.export.Dim.DYNAMIC


class Net(torch.nn.Module):
    """It has appended arguments, omitted inputs, a size from an input, and a second library."""

    def __init__(self, library):
        super().__init__()
        self.square_plus = library.square_plus

    def forward(self, image, matrices, index, valid_size, levels, locations, weights, decay):
        size = [image.shape[2] // 2, 4]
        crops = ops.warp_crops(image, matrices, index, size, valid_size=valid_size, pad_value=0.5)
        value = crops.flatten(2).mT.unsqueeze(2)
        u = self.square_plus(ops.deformable_attention(value, levels, locations, weights), 2.0)
        return ops.selective_scan(u, u, decay, u, u, z=u, delta_softplus=True)[0]


def inputs():
    torch.manual_seed(0)
    return {
        "image": torch.rand(1, 3, 8, 9),
        "matrices": torch.eye(2, 3) + 0.1 * torch.rand(2, 2, 3),
        "index": torch.zeros(2, dtype=torch.int64),
        "valid_size": torch.tensor([[4, 3], [2, 4]]),
        "levels": torch.tensor([[4, 4]]),
        "locations": torch.rand(2, 5, 1, 1, 2, 2),
        "weights": torch.rand(2, 5, 1, 1, 2),
        "decay": -torch.rand(5, 5),
    }


def store_script(model, path):
    """Without its records for debugging, which hold local paths."""
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(model), saved)
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(path, "w") as kept:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):
                kept.writestr(name, whole.read(name))


def store_jax_program(library, path):
    def program(x):
        return oneop.jax.ncrelu(oneop.load(library, "jax").square_plus(x, 2.0) - 1, 0)

    jax.config.update("jax_traceback_in_locations_limit", 0)  # it would store paths too
    names = ("oneop_oneop", f"oneop_{library._name}")
    allowed = list(map(jax.export.DisabledSafetyCheck.custom_call, names))
    vector = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    path.write_bytes(
        jax.export.export(jax.jit(program), disabled_checks=allowed)(vector).serialize()
    )


def store_schemas(path):
    names = oneop.load(oneop.library_path())._file.operators
    schemas = {name: str(getattr(torch.ops.oneop, name).default._schema) for name in sorted(names)}
    path.write_text(json.dumps(schemas, indent=2) + "\n")


def main():
    import openvino

    folder = STORED / oneop.__version__
    folder.mkdir()
    name = f"ops_{oneop.__version__.replace('.', '_')}"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, name)
        cli("new", source)
        shutil.copytree(source, folder / name)
        cli("build", "--no-cuda", source, "--out", folder / "library.so")
        cli("build", "--no-cuda", source, "--wheel", folder)
    library, given = oneop.load(folder / "library.so"), inputs()
    model, args = Net(library), tuple(given.values())
    shapes = dict.fromkeys(given) | {"image": {2: DYNAMIC}}
    np.savez(folder / "values.npz", **given, output=model(*args))
    oneop.onnx.export(model, args, folder / "model.onnx", dynamic_shapes=shapes)
    store_script(model, folder / "model.pt")
    program = torch.export.export(model, args, dynamic_shapes=shapes)
    for node in program.graph.nodes:  # these hold local paths too
        node.meta.pop("stack_trace", None)
    torch.export.save(program, folder / "model.pt2")
    core = own_core()
    openvino.save_model(core.read_model(folder / "model.onnx"), folder / "model.xml", False)
    store_jax_program(library, folder / "program.jax")
    store_schemas(folder / "schemas.json")
    print(folder.relative_to(ROOT))


if __name__ == "__main__":
    main()
