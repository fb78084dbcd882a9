"""Chooses the call that `oneop bench` times: as large as real ones, with its small axes small."""

import functools
import math
import random
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from oneop._check import drawing, pace, shapes, solver
from oneop._check.cases import Case, from_keywords
from oneop._check.domains import EmptyDomainError
from oneop._check.hints import Hints
from oneop._check.solver import Form, Solution, System
from oneop._errors import OneopError
from oneop._hosts.torch.binding import Binding
from oneop._hosts.torch.fake import dtype_name

# The proportions of a first input of each rank: rows of features, sequences, images and clips.
_TYPICAL = {2: (4096, 768), 3: (8, 512, 768), 4: (16, 64, 56, 56), 5: (4, 16, 16, 56, 56)}
_OUTPUT = 1_000_000  # elements. Axes that the first input lacks, such as queries, make up this many
_SMALL_AXIS = 4  # for one that no output has either, such as a filter's taps
_ENOUGH = 3_000_000  # elements in one tensor
_SLOW = 0.1  # seconds. A call that takes this long is large enough
_STEPS = 16  # from the small extents to the typical ones


def _extents_in(system: System, example: Case) -> dict[str, int]:
    pairs = (
        pair
        for given, tensor in zip(system.inputs, example.inputs, strict=True)
        if given and tensor is not None and tensor.dim() == len(given.shape)
        for pair in zip(given.shape, tensor.shape, strict=True)
    )
    return {term: extent for term, extent in pairs if isinstance(term, str) and extent}


def _targets(system: System, shown: list[dict[str, int]]) -> dict[str, int]:
    """The typical extent of each axis that may grow."""
    first = system.inputs[0]
    assert first is not None
    rank = len(first.shape)
    typical = _TYPICAL.get(rank) or (round(_ENOUGH ** (1 / max(rank, 1))),) * rank
    targets = {}
    for axis, (term, extent) in enumerate(zip(first.shape, typical, strict=True)):
        for name in solver.unknowns([term])[:1]:
            # Coordinates and colours are as few in every example.
            seen = {extents[name] for extents in shown if name in extents}
            if not (axis > 0 and len(seen) == 1 and max(seen) <= _SMALL_AXIS):
                targets[name] = extent
    for output in system.outputs:
        # An extent such as N - 1 is N's own. One such as T - K + 1 is not K's.
        axes = [solver.unknowns([term]) for term in output.shape]
        own = [names[0] for names in axes if len(names) == 1]
        free = set(own) - set(solver.unknowns(first.shape)) - set(targets)
        fixed = math.prod(
            max((targets.get(name, 1) for name in names), default=1) for names in axes
        )
        for name in free:
            targets[name] = min(max(round((_OUTPUT / fixed) ** (1 / len(free))), 64), 1 << 16)
    return targets


def _growing(system: System, hints: Hints, example: Case | None) -> Iterator[Solution]:
    shown = [_extents_in(system, case) for case in hints.examples]
    small = dict.fromkeys(system.unknowns, _SMALL_AXIS)
    small |= _extents_in(system, example) if example else {}
    targets = _targets(system, shown)
    for step in range(3 * _STEPS if targets else 1):  # further, where some axes are fixed
        wishes = dict(small)
        for name, target in targets.items():
            extent = round(small[name] * max(target / small[name], 1) ** (step / _STEPS))
            wishes[name] = extent if extent < 32 else extent // 8 * 8
        if solution := system.solve(wishes, random.Random(0)):
            yield solution


def _resampled(tensor: Tensor, shape: torch.Size) -> Tensor:
    """Its own items, drawn at random along each axis that has grown."""
    for axis, extent in enumerate(shape):
        if extent != tensor.shape[axis]:
            tensor = tensor.index_select(axis, torch.randint(tensor.shape[axis], (extent,)))
    return tensor.contiguous()


def _draws(binding: Binding, hints: Hints, blank: Case, example: Case | None) -> Iterator[Case]:
    """An example's floats may be coordinates or boxes, so they are kept."""
    kept = {
        i: _resampled(x, blank.inputs[i].shape)
        for i, x in enumerate(example.inputs if example else ())
        if x is not None and x.is_floating_point() and x.numel()
        if binding.operator.inputs[i].name not in hints.domains
    }
    drawer = drawing.Drawer(blank, hints)
    # Only a reference can refuse an index before the kernel follows it.
    draws = drawer.ordinary() if binding.reference else drawer.cautious()
    return (case.variant(kept) for case in draws)


def _seconds(binding: Binding, case: Case) -> float | None:
    """Of the reference and then the kernel. None if either refuses."""
    start = time.process_time()
    try:
        if binding.reference is not None:
            pace.bounded(functools.partial(binding.reference, case.inputs, case.attributes))
        binding.outputs(case.inputs, case.attributes)
    except (Exception, pace.TooSlowError):
        return None
    return (time.process_time() - start) / torch.get_num_threads()


def _system(binding: Binding, hints: Hints, example: Case | None) -> System | None:
    if example is None:
        return shapes.Sampler(binding.operator, hints).fullest(2)
    ports = binding.operator.inputs
    dtypes = {port.variable: port.dtypes[0] for port in ports}
    for port, tensor in zip(ports, example.inputs, strict=True):
        dtypes |= {} if tensor is None else {port.variable: dtype_name(tensor.dtype)}
    ranks = tuple(None if tensor is None else tensor.dim() for tensor in example.inputs)
    return System(binding.operator, Form(ranks, example.attributes, dtypes))


def choose(binding: Binding, hints: Hints) -> Case:
    if hints.benchmark is not None:
        return from_keywords(binding.operator, hints.benchmark()).but(authored=True)
    best = example = max(
        hints.examples,
        key=lambda case: (case.inputs[0].dtype == torch.float32, case.size),
        default=None,
    )
    is_fixed = any(map(hints.only_examples, hints.domains))
    system = None if is_fixed else _system(binding, hints, example)
    for number, solution in enumerate(_growing(system, hints, example) if system else ()):
        if max(solution.sizes) > 4 * _ENOUGH:
            break
        try:
            draws = _draws(binding, hints, drawing.blank(binding.operator, solution), example)
            timed = ((case, _seconds(binding, case)) for case in draws)
            best, seconds = next((case, time) for case, time in timed if time is not None)
        except (StopIteration, EmptyDomainError):
            continue
        if max(solution.sizes) >= _ENOUGH or (seconds > _SLOW and number > 0):
            break
    if best is None:
        name = binding.operator.name
        raise OneopError(
            f"{binding.operator.qualified_name}: found no arguments that it accepts. "
            f"Give some with {name}_benchmark() in reference.py"
        )
    return best.but(origin="", authored=False)
