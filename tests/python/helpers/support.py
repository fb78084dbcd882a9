"""Helpers that several test files use."""

import functools
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from places import ROOT

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
PIXELS = (torch.uint8, torch.uint16, *FLOATS)
TILT = [[0.93, 0.11, 0.37], [-0.08, 1.04, 0.61], [0.002, -0.003, 1]]
ENTRY_POINTS = {
    "RegisterCustomOps",
    "oneop_table",
    "oneop_numpy_function",
    "oneop_torch_direct",
    "oneop_torch_shortcut",
    "oneop_xla_cpu",
    "oneop_xla_cuda",
    "oneop_xla_cuda_capturable",
    "oneop_torch_check_overlap",
    "oneop_torch_last_refusal",
    "oneop_torch_yield_autograd",
    "oneop_register_torch",
    "oneop_unregister_torch",
}

both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
uses_check = pytest.mark.xdist_group("check")  # so that one process serves them all
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no torch.jit.script"
)


def run(*command, check=True, env=None, **options):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    environment |= {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment, **options
    )
    assert not check or done.returncode == 0, (
        f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    )
    return done


def python(source, *args, **options):
    return run(sys.executable, "-c", textwrap.dedent(source), *args, **options)


cli = functools.partial(run, sys.executable, "-m", "oneop")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def place_of(source, comment):
    """The line of a source that has this comment, as file:number."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return next(f"{source.name}:{number}" for number, line in lines if comment in line)


def build_wheel(folder, architectures):
    """What `make wheel` gives, which it builds from a source distribution."""
    command = sys.executable, ROOT / "tools" / "build_wheel.py", folder
    return Path(run(*command, env={"ONEOP_CUDA_ARCHITECTURES": architectures}).stdout.strip())


def pip_install(source, site, *options):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    run(
        *pip,
        *options,
        source.name if source.suffix else ".",
        cwd=source.parent if source.suffix else source,
    )
    return site


def value_at_zero(library, **options):
    """What a build of the template gives, in a new process that does not import PyTorch."""
    source = """
        import sys, numpy, oneop
        print(oneop.load(sys.argv[1], "numpy").square_plus(numpy.zeros(1, "f")).item())
    """
    return float(python(source, library, **options).stdout)


def cmake(source, build, *options):
    prefix = cli("info", "--cmake").stdout.strip()
    run("cmake", "-GNinja", "-S", source, "-B", build, f"-Doneop_DIR={prefix}", *options)
    run("cmake", "--build", build)
    return build


class Call(torch.nn.Module):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function, self.attributes = function, attributes

    def forward(self, *inputs):
        return self.function(*inputs, **self.attributes)


def reference(name, *inputs, **attributes):
    """An operator's embedded reference, with the operator's defaults."""
    from oneop._hosts.torch.binding import binding_of

    library, _, name = name.rpartition("::")
    binding = binding_of(library or "oneop", name)
    values = [
        attributes.get(attribute.name, attribute.default)
        for attribute in binding.operator.attributes
    ]
    absent = [None] * (len(binding.operator.inputs) - len(inputs))
    return binding.by_reference([*inputs, *absent], values, "a test")


def node_model(op_type, inputs, outputs=1, domain="oneop", opset=18, **attributes):
    """A model of one node. Each input is a tensor, or a (dtype, shape) to declare."""
    from onnx import helper

    from oneop._core.abi import DTYPE_NUMBERS

    declared = []
    for i, tensor in enumerate(inputs):
        dtype, shape = (tensor.dtype, tensor.shape) if isinstance(tensor, torch.Tensor) else tensor
        declared.append(
            helper.make_tensor_value_info(f"in{i}", DTYPE_NUMBERS[str(dtype)[6:]], shape)
        )
    names = [f"out{i}" for i in range(outputs)]
    node = helper.make_node(
        op_type, [value.name for value in declared], names, domain=domain, **attributes
    )
    graph = helper.make_graph(
        [node], "test", declared, list(map(helper.make_empty_tensor_value_info, names))
    )
    imports = [helper.make_opsetid(*item) for item in ({domain: 1} | {"": opset}).items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=8)


def run_onnx(model, *inputs):
    """Runs a session, a path or a ModelProto on tensors."""
    import oneop
    from oneop._hosts.onnxruntime.run import run_session

    if not hasattr(model, "run"):
        model = oneop.onnx.session(model if isinstance(model, Path) else model.SerializeToString())
    return run_session(
        model, dict(zip((value.name for value in model.get_inputs()), inputs, strict=True))
    )


def noise(shape, dtype=torch.float32):
    """Uniform over [0, 1], or over all of an integer type."""
    values = torch.rand(shape, dtype=torch.float64)
    return (values if dtype.is_floating_point else values * torch.iinfo(dtype).max).to(dtype)


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and bytes_of(a) == bytes_of(b)


def bytes_of(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu").copy_(
        tensor.detach().flatten()
    )
    return flat.view(torch.uint8).numpy().tobytes()


def blocks(page, language):
    """The fenced code of one language in a page of the manual."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )
