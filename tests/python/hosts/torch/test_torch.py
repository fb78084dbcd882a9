"""An operator behaves like one of PyTorch's own."""

import copy
import functools
import io
import pickle

import numpy as np
import pytest
import torch
from support import TILT, Call, needs_torchscript, noise, python, reference
from torch.autograd import forward_ad

import oneop
from oneop import ops
from oneop._core import files, signatures

QUAD = [[0.1, 0.3], [8, 0.2], [7.5, 6], [0.4, 6.6]]


def arguments(name, batch=2, dtype=torch.float64):
    """Inputs and attributes for each built-in operator."""
    matrix = (torch.tensor(TILT) + torch.randn(batch, 3, 3) * 0.01).to(dtype)
    image = noise((batch, 2, 4, 5), dtype)
    sampling = {"size": [3, 4], "interpolation": "cubic", "border": "reflect"}
    return {
        "ncrelu": ([image - 0.5], {}),
        "lltm_cell": ([torch.randn(batch, width, dtype=dtype) for width in (9, 3)], {}),
        "warp_perspective": ([image, matrix], sampling),
        "warp_affine": ([image, matrix[:, :2]], {"border_value": [0.5, 0.25]}),
        "perspective_transform": (
            [torch.tensor(QUAD) + noise((batch, 4, 2), dtype) for _ in range(2)],
            {},
        ),
        "warp_crops": (
            [image, matrix, torch.arange(batch).flip(0)],
            sampling | {"std": [2.0, 3.0]},
        ),
        "deformable_attention": (
            [
                noise((batch, 14, 1, 3), dtype),
                torch.tensor([[2, 2], [2, 3], [4, 1]]),
                noise((batch, 3, 1, 3, 1, 2), dtype),
                noise((batch, 3, 1, 3, 1), dtype),
            ],
            {},
        ),
        "selective_scan": (
            [noise(shape, dtype) for shape in [(batch, 3, 4)] * 2 + [(3, 5)] + [(batch, 5, 4)] * 2],
            {"delta_softplus": True},
        ),
    }[name]


LAYOUTS = {
    "plain": lambda tensor: tensor,
    "channels_last": lambda tensor: (
        tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor
    ),
    "sliced": lambda tensor: torch.stack([tensor, tensor], -1)[..., 1],
    "expanded": lambda tensor: tensor[:1].expand(tensor.shape),
    "empty": lambda tensor: tensor[:0] if len(tensor) == 2 else tensor,  # some have no batch
}
every_operator = pytest.mark.parametrize("name", ops.__all__)


def leaves(inputs):
    return tuple(tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in inputs)


def flat(result):
    return torch.cat(
        [tensor.flatten() for tensor in (result if isinstance(result, tuple) else [result])]
    )


@every_operator
@pytest.mark.parametrize("layout", LAYOUTS)
def test_opcheck(name, layout):
    inputs, attributes = arguments(name)
    results = torch.library.opcheck(
        getattr(torch.ops.oneop, name).default, leaves(map(LAYOUTS[layout], inputs)), attributes
    )
    assert set(results.values()) == {"SUCCESS"}


@every_operator
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gradcheck_and_gradgradcheck(name, layout):
    inputs, attributes = arguments(name)

    def function(*given):
        return getattr(ops, name)(*map(LAYOUTS[layout], given), **attributes)

    # Crops are float32 whatever goes in, so their differences need a larger step.
    precision = {"eps": 1e-4, "atol": 5e-3, "rtol": 1e-2} if name == "warp_crops" else {}
    options = {"fast_mode": layout != "plain", **precision}
    assert torch.autograd.gradcheck(function, leaves(inputs), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, leaves(inputs), fast_mode=True, **precision)


@every_operator
@pytest.mark.parametrize("namespace", [ops, torch.ops.oneop], ids=["typed", "raw"])
def test_torch_func_and_forward_mode(name, namespace):
    (first, *rest), attributes = arguments(name)

    def function(x):
        return flat(getattr(namespace, name)(x, *rest, **attributes)).double()

    # This comes from the backward kernel, where there is one.
    jacobian = torch.autograd.functional.jacobian(function, first)
    assert jacobian.any()
    close = functools.partial(torch.testing.assert_close, atol=1e-5, rtol=1e-5)
    tangent = torch.randn_like(first)
    pushed = jacobian.flatten(1) @ tangent.flatten()
    close(torch.func.grad(lambda x: function(x).sum())(first), jacobian.sum(0))
    close(torch.func.jvp(function, (first,), (tangent,))[1], pushed)
    close(torch.func.jacfwd(function)(first), jacobian)
    close(torch.autograd.functional.jacobian(function, first, vectorize=True), jacobian)
    with torch.no_grad(), forward_ad.dual_level():
        close(
            forward_ad.unpack_dual(function(forward_ad.make_dual(first, tangent))).tangent, pushed
        )
    batch = torch.stack([first, first * 1.1])
    close(torch.vmap(function)(batch), torch.stack([function(tensor) for tensor in batch]))
    close(torch.vmap(torch.func.grad(lambda x: function(x).sum()))(batch)[0], jacobian.sum(0))


@every_operator
def test_the_fallback_for_a_device_with_no_kernel(name):
    inputs, attributes = arguments(name)
    inputs = list(map(LAYOUTS["channels_last"], inputs))
    overload = getattr(torch.ops.oneop, name).default
    table = torch._C._dispatch_dump_table(overload.name())
    assert any(
        line.startswith("XPU:") and "default backend kernel" in line for line in table.splitlines()
    )
    other_device = torch._C.DispatchKeySet(torch._C.DispatchKey.XPU)
    got = overload.redispatch(other_device, *inputs, **attributes)
    torch.testing.assert_close(got, overload(*inputs, **attributes), check_stride=True)


def test_autocast(device):
    image, matrix = noise((1, 3, 8, 600)), torch.tensor(TILT)
    lltm = oneop.nn.LLTM(4, 5)
    with torch.autocast(device, torch.bfloat16):
        assert torch.equal(
            ops.warp_perspective(image, matrix), torch.ops.oneop.warp_perspective(image, matrix)
        )
        inside = ops.warp_perspective(image, matrix.half())
        assert ops.ncrelu(image.bfloat16()).dtype == torch.bfloat16
        hidden, cell = lltm(torch.randn(2, 4), (torch.zeros(2, 5), torch.zeros(2, 5)))
    assert torch.equal(inside, ops.warp_perspective(image, matrix.half().float()))
    assert hidden.dtype == cell.dtype == torch.float32
    hidden.sum().backward()
    assert lltm.weights.grad.any()


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = torch.nn.Parameter(torch.tensor(TILT))
        self.convolution = torch.nn.Conv2d(3, 2, 1)
        self.activation = oneop.nn.NCReLU()
        self.memory = oneop.nn.LLTM(4, 4)

    def forward(self, image, like):
        warped = ops.warp_perspective(
            image, self.matrix, [like.shape[0], like.shape[1]], border_value=0.5
        )
        features = self.activation(self.convolution(warped))
        pooled = torch.ops.oneop.ncrelu(features, 2)[:, :, 2, 3]
        return features, self.memory(pooled, (pooled, pooled))[0]


def network_inputs(batch, side):
    return noise((batch, 3, side, side + 2)), torch.empty(side + 5, side + 7)


@pytest.fixture
def layouts_for_any_size():
    """Inductor 2.10 ties a channels-last convolution's backward to one size, without oneop too."""
    from torch._inductor import config

    with config.patch({"layout_optimization": False} if torch.__version__ < "2.11" else {}):
        yield


def test_compile_trains_with_one_graph_for_all_sizes(layouts_for_any_size):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    model, counter = Network(), CompileCounterWithBackend("inductor")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for batch, side in ((5, 9), (6, 14), (7, 23)):
        inputs, results = network_inputs(batch, side), []
        for each in (model, compiled):
            outputs = each(*inputs)
            results.append(
                (
                    outputs,
                    torch.autograd.grad(flat(outputs).square().sum(), list(model.parameters())),
                )
            )
        torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
    assert counter.frame_count == 1


@every_operator
def test_compile_each_operator(name):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    model = Call(getattr(ops, name), **arguments(name)[1])
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    counts = []
    for batch in (7, 11):
        inputs = leaves(map(LAYOUTS["channels_last"], arguments(name, batch)[0]))
        results = [
            (out := flat(module(*inputs)), torch.autograd.grad(out.sum(), inputs[0]))
            for module in (model, compiled)
        ]
        torch.testing.assert_close(*results)
        counts.append(counter.frame_count)
    # The first call may compile twice, as PyTorch decides to treat a float attribute as constant.
    assert counts[0] == counts[1] > 0


def test_export_with_dynamic_sizes():
    model, free = Network(), torch.export.Dim.DYNAMIC
    shapes = {"image": {0: free, 2: free, 3: free}, "like": {0: free, 1: free}}
    saved = io.BytesIO()
    torch.export.save(
        torch.export.export(model, network_inputs(5, 9), dynamic_shapes=shapes), saved
    )
    program = torch.export.load(io.BytesIO(saved.getvalue()))
    assert "oneop.warp_perspective" in str(program.graph)
    inputs = network_inputs(2, 17)
    torch.testing.assert_close(program.module()(*inputs), model(*inputs))


def reloaded(module):
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))


@needs_torchscript
@pytest.mark.parametrize("method", ["script", "trace"])
def test_torchscript_saves_loads_and_trains(method):
    model = Network()
    with torch.no_grad():  # a graph made without gradients must still train
        module = reloaded(
            torch.jit.script(model)
            if method == "script"
            else torch.jit.trace(model, network_inputs(2, 9))
        )
    inputs = network_inputs(3, 12)
    for _ in range(3):  # the executor optimises after two runs
        results = [
            (out := flat(each(*inputs)), torch.autograd.grad(out.sum(), each.matrix))
            for each in (model, module)
        ]
        torch.testing.assert_close(*results)


@needs_torchscript
@every_operator
def test_trace_each_operator(name):
    inputs, attributes = arguments(name)
    model = Call(getattr(ops, name), **attributes)
    other = arguments(name, 3)[0]
    torch.testing.assert_close(
        reloaded(torch.jit.trace(model, tuple(inputs)))(*other), model(*other)
    )


@needs_torchscript
def test_script_takes_natural_arguments():
    def function(image, matrix):
        return ops.warp_perspective(image, matrix, (3, 4), border_value=7) + ops.warp_perspective(
            image, matrix, size=[3, 4], border="constant", border_value=[1, 2]
        )

    inputs = noise((2, 2, 2)), torch.tensor(TILT)
    assert torch.equal(torch.jit.script(function)(*inputs), function(*inputs))


def test_modules_survive_copying():
    model, inputs = Network(), network_inputs(2, 6)
    restored = Network()
    restored.load_state_dict(model.state_dict())
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), restored):
        torch.testing.assert_close(other(*inputs), model(*inputs), rtol=0, atol=0)
    assert pickle.loads(pickle.dumps(ops.ncrelu)) is ops.ncrelu


def test_numpy_arguments():
    image, matrix = noise((3, 8, 9)), np.array(TILT)
    expected = ops.warp_perspective(
        image, torch.tensor(TILT, dtype=torch.float64), (4, 5), border_value=[1, 2, 3]
    )
    backwards = matrix[::-1].copy()[::-1]
    got = ops.warp_perspective(
        image.numpy(), backwards, np.array([4, 5]), border_value=np.arange(1, 4)
    )
    assert torch.equal(got, expected)


def test_the_kernel_runs_in_eager_mode_and_not_the_reference():
    inputs, attributes = arguments("warp_perspective")
    with torch.profiler.profile() as profile:
        ops.warp_perspective(*leaves(inputs), **attributes).sum().backward()
    names = {event.name for event in profile.events()}
    assert {"oneop::warp_perspective", "oneop::warp_perspective_backward"} <= names
    assert "aten::embedding" not in names
    with torch.profiler.profile() as profile:
        reference("warp_perspective", *inputs, **attributes)
    assert "aten::embedding" in {event.name for event in profile.events()}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(method):
    images = list(noise((4, 1, 3, 200, 200)))
    warp = functools.partial(ops.warp_perspective, matrix=torch.tensor(TILT))
    expected = [warp(picture) for picture in images]  # starts the thread pool before the fork
    loader = torch.utils.data.DataLoader(
        images, None, num_workers=2, collate_fn=warp, multiprocessing_context=method, timeout=120
    )
    assert all(torch.equal(a, b) for a, b in zip(loader, expected, strict=True))


def train_one_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    model, (images, like) = Network(), network_inputs(4, 8)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    parallel(images.chunk(2)[rank], like)[1].mean().backward()
    torch.save([tensor.grad for tensor in model.parameters()], folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = Network()
    model(*network_inputs(4, 8))[1].mean().backward()
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), 2)
    for rank in range(2):
        torch.testing.assert_close(
            torch.load(tmp_path / f"{rank}.pt"), [tensor.grad for tensor in model.parameters()]
        )


@pytest.mark.parametrize("imports", ["oneop, torch", "torch, oneop"])
def test_importing_oneop_is_enough_in_either_order(imports):
    source = f"""
        import {imports}
        x = torch.ones(1, 1, requires_grad=True)
        torch.ops.oneop.ncrelu(x).sum().backward()
        print(x.grad.item())
    """
    assert python(source).stdout == "1.0\n"


def test_the_stub_matches_the_library():
    import ast

    def normal(source):
        return ast.dump(ast.parse(source))

    stub = (files.PACKAGE / "ops.pyi").read_text()
    assert normal(stub) == normal(
        signatures.stub(oneop.load(oneop.library_path())._file.forward_operators)
    )
