"""Checks a backward kernel against the forward one, by finite differences."""

import torch
from torch import Tensor

from oneop._check import results
from oneop._check.cases import Case
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.compare import MismatchError

# For each dtype: the step, the error allowed as a fraction of the slope, and the largest call in
# which one wrong element would still show.
_SETTINGS = {torch.float64: (2**-20, 1e-5, 20_000), torch.float32: (2**-8, 1e-2, 500)}


class _Line:
    """The loss that a case's upstream gradients belong to, as one input moves along a line."""

    def __init__(self, binding: Binding, case: Case, position: int) -> None:
        self.binding, self.case, self.position = binding, case, position
        self.x, generator = case.inputs[position], torch.Generator().manual_seed(position)
        signs = torch.randint(2, self.x.shape, generator=generator) * 2 - 1
        self.direction = signs.to(self.x.dtype)

    def terms(self, distance: float) -> Tensor:
        """Those that the loss is the sum of."""
        moved = self.case.variant({self.position: self.x + distance * self.direction})
        pairs = zip(
            self.binding.outputs(moved.inputs, moved.attributes), moved.upstream, strict=True
        )
        terms = [(y.double() * dy.double()).flatten() for y, dy in pairs if dy is not None]
        return torch.cat(terms).nan_to_num(0, 0, 0)  # outside a function's domain

    def slopes(self, step: float, middle: Tensor) -> tuple[Tensor, float]:
        """Each term's, and how far the two sides differ: a little by curvature, much by a kink."""
        above, below = self.terms(step), self.terms(-step)
        return (above - below) / (2 * step), (above + below - 2 * middle).abs().sum().item() / step


def _check_line(line: _Line, name: str, gradient: Tensor, dtype: torch.dtype) -> bool:
    step, tolerance, _ = _SETTINGS[dtype]
    shares = (gradient.double() * line.direction).nan_to_num(0, 0, 0)
    middle, claimed = line.terms(0), shares.sum().item()
    slopes, bend = line.slopes(step, middle)
    rounding = 8 * torch.finfo(dtype).eps * (middle.norm() + line.x.double().norm()).item() / step
    slope, limit = slopes.sum().item(), tolerance * shares.norm().item() + bend + rounding
    if abs(claimed - slope) > limit:  # near a pole, a shorter step gives another slope
        limit += 4 * (line.slopes(step / 8, middle)[0] - slopes).abs().sum().item()
    if abs(claimed - slope) > limit:
        raise MismatchError(
            f"{name} gives a slope of {claimed:.7g} along a random direction, but finite "
            f"differences of the forward kernel give {slope:.7g}, within {limit:.2g}"
        )
    return limit < max(abs(slope), 1) / 10


def check(binding: Binding, case: Case) -> bool:
    """Along a random direction for each input. The case is dense, and in its widest dtypes.

    Returns whether the differences were precise enough to have shown a mistake.
    """
    outputs = binding.outputs(case.inputs, case.attributes)
    dtypes = {x.dtype for x in (*case.tensors, *outputs) if x.is_floating_point()}
    coarsest = min(dtypes, key=lambda dtype: dtype.itemsize)
    if coarsest not in _SETTINGS or not 0 < case.size <= _SETTINGS[coarsest][2]:
        return False
    gradients = zip(case.wanted, results.of(binding.outputs, case).items(), strict=True)
    try:
        return all(
            [_check_line(_Line(binding, case, i), *named, coarsest) for i, named in gradients]
        )
    except (RuntimeError, ValueError):  # a step has left the values that the kernel takes
        return False
