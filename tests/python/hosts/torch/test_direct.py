"""Calls that skip PyTorch's dispatcher, and all that must keep them from doing so."""

import threading

import pytest
import torch
from support import python
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import oneop
from oneop import ops
from oneop._hosts.torch.binding import binding_of

both = pytest.mark.parametrize("gradient", [False, True])
NCRELU = torch.ops.oneop.ncrelu.default


def joined(x):
    return torch.cat([x.clamp(min=0), x.clamp(max=0)], 1)


@pytest.mark.skipif(torch.__version__ < "2.14", reason="needs PyTorch 2.14")
@both
def test_a_plain_call_and_its_gradient_skip_the_dispatcher(gradient, monkeypatch):
    x = torch.nn.Parameter(torch.randn(4, 3), gradient)
    for name in ("ncrelu", "ncrelu_backward"):
        monkeypatch.setattr(binding_of("oneop", name), "overload", None)
    y = ops.ncrelu(x)
    assert type(y) is torch.Tensor
    assert torch.equal(y, joined(x))
    if gradient:
        assert torch.equal(torch.autograd.grad(y, x, y)[0], x)
    with pytest.raises(TypeError, match="'NoneType' object is not callable"):
        ops.ncrelu(x.to("meta"))


@pytest.mark.parametrize("state", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_shortcut_is_taken_whatever_autograd_does(state):
    """On every release, which shows that its tensors' fields were found."""
    with state():
        x = torch.randn(4, 3)
        assert torch.equal(binding_of("oneop", "ncrelu").shortcut(x, 1), joined(x))


@pytest.mark.parametrize(
    "mode", ["FakeTensorMode()", "torch.device('meta')", "torch.inference_mode()"]
)
def test_the_fields_are_found_under_a_mode(mode):
    source = f"""
import torch
from torch._subclasses import FakeTensorMode
with {mode}:
    from oneop import ops
from oneop._hosts.torch.binding import binding_of
shortcut, x = binding_of("oneop", "ncrelu").shortcut, torch.ones(1, 1)
print(shortcut(x, 1).tolist(), shortcut(x._neg_view(), 1))
"""
    assert python(source).stdout == "[[1.0, 0.0]] NotImplemented\n"


@both
@pytest.mark.parametrize("dim", ["1", [1], 2**70, 5])
def test_a_bad_attribute_is_refused_by_name(gradient, dim):
    with pytest.raises(oneop.ArgumentError, match="oneop::ncrelu: dim: expected"):
        ops.ncrelu(torch.randn(2, 3, requires_grad=gradient), dim)


def test_a_list_may_change_before_the_backward_pass():
    image, size = torch.rand(1, 4, 4, requires_grad=True), [2, 3]
    warped = ops.warp_affine(image, torch.eye(2, 3), size)
    size[0] = 4
    assert torch.autograd.grad(warped.sum(), image)[0].sum() == 6


@both
@pytest.mark.filterwarnings("ignore:(?s).*Overriding")
def test_a_users_own_kernel_runs(gradient):
    x = torch.randn(2, 3, requires_grad=gradient)
    with torch.library._scoped_library("oneop", "FRAGMENT") as library:
        torch.library.register_kernel(NCRELU, "cpu", lambda x, dim=1: joined(x) + 7, lib=library)
        assert torch.equal(ops.ncrelu(x), joined(x) + 7)
    assert torch.equal(ops.ncrelu(x), joined(x))


def test_a_profile_of_all_threads_sees_it():
    every_thread = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
    with torch.profiler.profile(experimental_config=every_thread) as profile:
        worker = threading.Thread(target=ops.ncrelu, args=(torch.ones(2, 3),))
        worker.start()
        worker.join()
    assert "oneop::ncrelu" in {event.name for event in profile.events()}


@pytest.mark.parametrize("transform", [torch.func.functionalize, torch.func.grad])
def test_a_tensor_that_has_escaped_a_transform(transform):
    x, kept = torch.randn(2, 3), []
    transform(lambda x: kept.append(x * 2) or x.sum())(x)
    assert torch.equal(ops.ncrelu(kept[0]), joined(x * 2))


@both
@pytest.mark.parametrize("kind", [TorchFunctionMode, TorchDispatchMode])
def test_modes_see_it(kind, gradient):
    seen = []

    def listen(self, func, types, args=(), kwargs=None):
        seen.append(func)
        return func(*args, **(kwargs or {}))

    hook = "__torch_function__" if kind is TorchFunctionMode else "__torch_dispatch__"
    x = torch.randn(2, 3, requires_grad=gradient)
    with type("Listening", (kind,), {hook: listen})():
        y = ops.ncrelu(x)
    assert any("ncrelu" in str(func) for func in seen)
    assert torch.equal(y, joined(x))


@both
def test_subclasses_see_it(gradient):
    a, b = torch.randn(2, 3), torch.randn(2, 3)
    y = ops.ncrelu(TwoTensor(a, b).requires_grad_(gradient))
    assert torch.equal(y.a, joined(a))
    assert torch.equal(y.b, joined(b))


@both
def test_autocast_and_the_profiler_see_it(gradient):
    gates = torch.ones(1, 3, dtype=torch.bfloat16, requires_grad=gradient)
    with torch.autocast("cpu"):
        assert ops.lltm_cell(gates, gates[:, :1])[0].dtype == torch.float32
    with torch.profiler.profile() as profile:
        y = ops.ncrelu(gates)
        if gradient:
            y.sum().backward()
    names = {event.name for event in profile.events()}
    assert "oneop::ncrelu" in names
    assert ("oneop::ncrelu_backward" in names) == gradient


@both
def test_tracers_see_it(gradient):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, graphs = torch.randn(2, 3, requires_grad=gradient), []
    graphs.append(make_fx(lambda x: ops.ncrelu(x))(x))
    torch.compile(
        ops.ncrelu, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )(x)
    assert [NCRELU in [node.target for node in each.graph.nodes] for each in graphs] == [True] * 2


def test_tensors_that_only_the_dispatcher_can_read():
    x = torch.randn(2, 3)
    unusual = torch.complex(x, -x).conj().imag, torch._efficientzerotensor(2, 3), x.to("meta")
    for tensor in (*unusual, x.to_sparse(), x.to_mkldnn()):
        assert binding_of("oneop", "ncrelu").shortcut(tensor, 1) is NotImplemented
    assert torch.equal(ops.ncrelu(unusual[0]), joined(x))
    assert ops.ncrelu(unusual[2]).shape == (2, 6)
