"""selective_scan, beside the recurrence's closed form in float64."""

import math

import pytest
import torch
from support import FLOATS, same_bits
from torch.nn import functional

import oneop
from oneop import ops

pytestmark = pytest.mark.usefixtures("device")


def closed_form(u, delta, a, b, c, d, z, delta_bias, state):
    """Each step's state is a sum over the earlier steps, with no loop."""
    step = functional.softplus(delta + delta_bias[:, None])
    b, c = (x.repeat_interleave(u.shape[1] // x.shape[1], 1) for x in (b, c))
    exponent = a[..., None] * step.cumsum(2)[:, :, None]  # [B, D, N, L]
    earlier = torch.ones(u.shape[2], u.shape[2], dtype=torch.bool).tril()
    decay = torch.where(earlier, exponent[..., None] - exponent[..., None, :], -torch.inf).exp()
    states = (decay * ((step * u)[:, :, None] * b)[..., None, :]).sum(4) + exponent.exp() * state[
        ..., None
    ]
    return ((states * c).sum(2) + d[:, None] * u) * functional.silu(z), states[..., -1]


def arguments(channels, length, groups=1, size=3):
    u, delta, z = torch.randn(3, 2, channels, length)
    b, c = torch.randn(2, 2, groups, size, length)
    d, bias = torch.randn(2, channels)
    return [
        u,
        delta - 1,
        -torch.rand(channels, size),
        b,
        c,
        d,
        z,
        bias,
        torch.randn(2, channels, size),
    ]


def scan(*inputs):
    return ops.selective_scan(*inputs, delta_softplus=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (32, 32, 1), (70, 33, 2), (6, 97, 6)], ids=str)
def test_values_and_gradients(dtype, shape):
    precise = torch.promote_types(dtype, torch.float32)
    leaves = [
        x.to(precise if i in (2, 8) else dtype).requires_grad_()
        for i, x in enumerate(arguments(*shape))
    ]
    outputs, exact = scan(*leaves), closed_form(*[x.double() for x in leaves])
    assert [y.dtype for y in outputs] == [dtype, precise]
    upstream = [torch.randn_like(y) for y in outputs]
    got = *outputs, *torch.autograd.grad(outputs, leaves, upstream)
    expected = *exact, *torch.autograd.grad(exact, leaves, [x.double() for x in upstream])
    for a, b in zip(got, expected, strict=True):
        limit = torch.finfo(a.dtype).eps * (1 if a.itemsize == 2 else 100) * b.abs().max().item()
        torch.testing.assert_close(a.double(), b.double(), rtol=0, atol=limit)


def test_absent_terms_are_left_out():
    u, delta, a, b, c, d, z, bias, state = arguments(5, 7)
    step = functional.softplus(delta)
    y = ops.selective_scan(u, step, a, b[:, 0], c[:, 0])[0]
    expected = closed_form(u, delta, a, b, c, d * 0, z, bias * 0, state * 0)[0]
    torch.testing.assert_close(y * functional.silu(z), expected)


@pytest.mark.parametrize("cut", [0, 1, 45, 80])
def test_two_pieces_make_the_whole(cut):
    inputs = arguments(37, 80)
    state, pieces = inputs[-1], []
    for part in (slice(cut), slice(cut, None)):
        own = [x[..., part] if x.shape[-1] == 80 else x for x in inputs[:-1]]
        y, state = scan(*own, state)
        pieces.append(y)
    torch.testing.assert_close((torch.cat(pieces, 2), state), scan(*inputs))


def test_a_product_of_decays_may_overflow_where_no_state_does():
    """The state grows by e^20 in each step, but is zero until the last two."""
    u, ones = torch.zeros(1, 1, 70, requires_grad=True), torch.ones(1, 1, 70)
    u.data[..., -2] = 1
    y = ops.selective_scan(u, ones, torch.full([1, 1], 20.0), ones, ones)[0].flatten()
    torch.testing.assert_close(y, torch.tensor([0] * 68 + [1, math.exp(20)]))
    slopes = torch.autograd.grad(y[1], u)[0].flatten()
    torch.testing.assert_close(slopes, torch.tensor([math.exp(20), 1] + [0] * 68))


def test_gradients_have_the_same_bits_on_any_number_of_threads(threads):
    leaves = [x.requires_grad_() for x in arguments(200, 90, size=16)]
    found = []
    for count in (1, 2, 7):
        threads(count)
        found.append(torch.autograd.grad(scan(*leaves)[0].sum(), leaves))
    assert all(all(map(same_bits, gradients, found[0])) for gradients in found)


def test_no_allocation_holds_every_state():
    leaves = [x.cpu().requires_grad_() for x in arguments(128, 512, size=64)]
    with torch.profiler.profile(profile_memory=True) as profile:
        torch.autograd.grad(scan(*leaves)[0].sum(), leaves)
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert leaves[0].nbytes <= largest < leaves[0].nbytes * 64 / 8


def test_groups_must_divide_the_channels():
    with pytest.raises(oneop.ArgumentError, match=r"selective_scan: b: expected .* G divides D"):
        scan(*arguments(7, 4, groups=2))
