"""What stands in for each of transformers' functions, and the trial calls that compare the two.

A replacement has the parameter names of the function that it replaces, since callers use them.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oneop import ops
from oneop._errors import ArgumentError
from oneop.transformers import _past

Function = Callable[..., Any]
Levels = Tensor | Sequence[tuple[int, int]]  # each level's height and width


def attention(
    value: Tensor,
    value_spatial_shapes: Levels,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    if not isinstance(value_spatial_shapes, Tensor):
        value_spatial_shapes = torch.tensor(value_spatial_shapes, device=value.device)
    return ops.deformable_attention(
        value, value_spatial_shapes, sampling_locations, attention_weights
    )


def attention_forward(
    self: Any,
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_spatial_shapes_list: Levels,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    return attention(value, value_spatial_shapes, sampling_locations, attention_weights)


def attention_v2(
    value: Tensor,
    value_spatial_shapes: Levels,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    num_points_list: list[int],
    method: str = "default",
) -> Tensor:
    """Levels and points share one axis here, and each level has its own number of points."""
    if method != "default":
        raise ArgumentError(f"a patched layer samples bilinearly, but its method is now {method!r}")
    most = max(num_points_list)

    def by_level(points: Tensor, filler: float) -> Tensor:
        if min(num_points_list) == most:
            return points.unflatten(3, (len(num_points_list), most))
        later_axes = (0, 0) * (points.dim() - 4)
        levels = [
            torch.nn.functional.pad(level, (*later_axes, 0, most - level.shape[3]), value=filler)
            for level in points.split(num_points_list, 3)
        ]
        return torch.stack(levels, 3)

    # The points that fill a level up lie outside it and weigh nothing.
    return attention(
        value,
        value_spatial_shapes,
        by_level(sampling_locations, -1),
        by_level(attention_weights, 0),
    )


def _scan(u: Tensor, *tensors: Tensor | None, softplus: bool) -> tuple[Tensor, Tensor]:
    """The last of the tensors is the state to start from."""
    state = tensors[-1]
    if state is not None:  # a backward pass needs it as it is before the cache's update
        state = state.to(torch.promote_types(u.dtype, torch.float32), copy=torch.is_grad_enabled())
    others = (*tensors[:-1], state)
    if u.dtype == torch.float64:  # the mixers round some parameters to float32 in any model
        others = tuple(None if tensor is None else tensor.double() for tensor in others)
    operator: Any = ops.selective_scan
    return operator(u, *others, delta_softplus=softplus)


def scan(
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
    use_mambapy: bool = False,
    use_associative_scan: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    past = _past.next_state()
    tensors = hidden_states, dt, A, B, C, D, z, delta_bias
    y, last_state = _scan(*tensors, past, softplus=delta_softplus)
    return (y, last_state) if return_last_state else y


def scan_step(
    state: Tensor,
    hidden_states: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    z: Tensor | None = None,
) -> Tensor:
    """One token, as a sequence of one. It updates `state` in place."""
    u, delta, b, c = (tensor[..., None] for tensor in (hidden_states, dt, B, C))
    gate = None if z is None else z[..., None]
    y, after = _scan(u, delta, A, b, c, D, gate, dt_bias, state, softplus=dt_softplus)
    state.copy_(after)
    return y[..., 0]


def no_fused_mixer(*args: Any, **kwargs: Any) -> None:
    """None tells a mixer that mamba_ssm's fused kernel is absent, so it goes on to the scan."""


# By the name of the global function in transformers.
FUNCTIONS: dict[str, Function] = {
    "multi_scale_deformable_attention": attention,
    "multi_scale_deformable_attention_v2": attention_v2,
    "mamba_selective_scan": scan,
    "mamba_selective_state_update": scan_step,
}


def _trials(replacement: Function) -> list[tuple[Any, ...]]:
    """Small arguments, the same on every call. No two axes have the same extent."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Tensor:  # a little beyond [0, 1], to reach outside a level
        return torch.rand(shape, generator=generator, dtype=torch.float32) * 1.4 - 0.2

    if replacement in (scan, scan_step):
        a, d, bias = -noise(3, 4).exp(), noise(3), noise(3)
        u, delta, z, b, c = (noise(2, rows, 5) for rows in (3, 3, 3, 4, 4))
        if replacement is scan:
            return [(u, delta, a, b, c), (u, delta, a, b, c, d, z, bias, True, True)]
        step = noise(2, 3, 4), u[..., 0], delta[..., 0], a, b[..., 0], c[..., 0]
        return [step, (*step, d, bias, True, z[..., 0])]

    levels = [(3, 5), (2, 4)]
    value = noise(1, sum(map(math.prod, levels)), 3, 4)
    points = noise(1, 6, 3, 2, 5, 2), noise(1, 6, 3, 2, 5)
    if replacement is attention:
        return [(value, levels, *points)]
    if replacement is attention_forward:
        return [(None, value, torch.tensor(levels), levels, torch.tensor([0, 15]), *points, 64)]
    flat = [tensor.flatten(3, 4) for tensor in points]
    return [(value, levels, *flat, [5, 5], "default"), (value, levels, *flat, [3, 7])]


def _parameters(function: Function) -> list[tuple[str, Any]]:
    found = inspect.signature(function).parameters.values()
    return [(item.name, item.default) for item in found if item.kind != item.VAR_KEYWORD]


def agrees(original: Function, replacement: Function) -> bool:
    """Whether the two take the same parameters, give the same results and leave their arguments
    in the same state."""
    if _parameters(original) != _parameters(replacement):
        return False
    with torch.device("cpu"), torch.autocast("cpu", enabled=False), torch.no_grad():
        for theirs, ours in zip(_trials(replacement), _trials(replacement), strict=True):
            result = replacement(*ours)
            try:
                expected = original(*theirs)
                for pair in ((result, expected), *zip(ours, theirs, strict=True)):
                    if isinstance(pair[0], Tensor | tuple):
                        torch.testing.assert_close(*pair, rtol=1e-4, atol=1e-4)
            except Exception:  # unknown code may fail in any way
                return False
    return True
