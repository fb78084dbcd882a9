"""Checks a backward kernel against the forward one, by finite differences."""

import torch
from torch import Tensor

from oneop._check import results
from oneop._check.cases import Case
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.compare import MismatchError

# For each dtype: the step, the error allowed as a fraction of the slope, and the largest call in
# which one wrong element would still show.
_SETTINGS = {torch.float64: (2**-20, 1e-5, 100_000), torch.float32: (2**-8, 1e-2, 500)}


def _terms(binding: Binding, case: Case) -> Tensor:
    """Those whose sum is the loss that the case's upstream gradients belong to."""
    pairs = zip(binding.outputs(case.inputs, case.attributes), case.upstream, strict=True)
    return torch.cat([(y.double() * dy.double()).flatten() for y, dy in pairs if dy is not None])


def check(binding: Binding, case: Case) -> None:
    """Along a random direction for each input. The case is dense, and in its widest dtypes."""
    outputs = binding.outputs(case.inputs, case.attributes)
    dtypes = {x.dtype for x in (*case.tensors, *outputs) if x.is_floating_point()}
    coarsest = min(dtypes, key=lambda dtype: dtype.itemsize)
    step, tolerance, most = _SETTINGS.get(coarsest, (0, 0, 0))
    if not 0 < case.size <= most:
        return
    middle, generator = _terms(binding, case), torch.Generator().manual_seed(0)
    gradients = results.of(binding.outputs, case)
    for i, (name, gradient) in zip(case.wanted, gradients.items(), strict=True):
        x = case.inputs[i]
        direction = (torch.randint(2, x.shape, generator=generator) * 2 - 1).to(x.dtype)
        try:
            above, below = (
                _terms(binding, case.variant({i: x + sign * step * direction})) for sign in (1, -1)
            )
        except (RuntimeError, ValueError):  # the step has left the values that it takes
            continue
        slope = ((above - below).sum() / (2 * step)).item()
        shares = gradient.double() * direction
        # The two sides differ by the curvature, and by much more across a kink or a step.
        bend = (above + below - 2 * middle).abs().sum() / step
        rounding = 8 * torch.finfo(coarsest).eps * (middle.norm() + x.double().norm()) / step
        limit = (tolerance * shares.norm().nan_to_num(0, 0) + bend + rounding).item()
        claimed = shares.sum().item()
        if limit < float("inf") and not abs(claimed - slope) <= limit:
            raise MismatchError(
                f"{name} gives a slope of {claimed:.7g} along a random direction, but finite "
                f"differences of the forward kernel give {slope:.7g}, within {limit:.2g}"
            )
