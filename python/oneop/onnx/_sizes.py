"""Other sizes at which to check an exported file, along each of its dynamic axes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor

from oneop._hosts.torch import private

# New extents, by an input's name and then its axis.
Sizes = dict[str, dict[int, int]]


def _others(extent: int) -> list[int]:
    """Halving and doubling keep most extents that a model needs to be multiples of something. A
    tracer treats 0 and 1 apart, and promises nothing of them."""
    return [*([extent // 2] if extent >= 4 else []), 2 * extent]


def of_program(names: Sequence[str], traced: Sequence[Any], ranges: Any) -> Iterator[list[Sizes]]:
    """Each trial changes one of the symbols in the inputs that the default exporter traced."""
    extents = [
        (name, axis, extent.node.expr, extent)
        for name, tensor in zip(names, traced, strict=True)
        for axis, extent in enumerate(getattr(tensor, "shape", ()))
        if isinstance(extent, torch.SymInt)
    ]
    values = private.symbol_values([extent for *_, extent in extents])
    for symbol, value in values.items():
        allowed = [other for other in _others(value) if other in ranges.get(symbol, [other])]
        for other in allowed or [n for n in (value - 1, value + 1) if n in ranges[symbol]][:1]:
            sizes: Sizes = {}
            for name, axis, expression, _ in extents:
                sizes.setdefault(name, {})[axis] = int(expression.subs(values | {symbol: other}))
            yield [sizes]


def of_graph(graph: onnx.GraphProto, examples: Mapping[str, Tensor]) -> Iterator[list[Sizes]]:
    """The older exporter only names axes, and not those that must agree. So each trial has a second
    choice, which also changes every dynamic axis of the same extent."""
    axes = [
        (value.name, axis, dim.dim_param, examples[value.name].shape[axis])
        for value in graph.input
        if value.name in examples
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param
    ]
    for label, extent in {label: extent for _, _, label, extent in axes}.items():
        for other in _others(extent):
            alone: Sizes = {}
            together: Sizes = {}
            for name, axis, own_label, own_extent in axes:
                if own_label == label:
                    alone.setdefault(name, {})[axis] = other
                if own_extent == extent:
                    together.setdefault(name, {})[axis] = other
            yield [alone, together]


def resized(tensor: Tensor, extents: Mapping[int, int], variant: int) -> Tensor:
    """Its values are drawn from the example's, so that they stay as valid as those. Floats lie
    between two neighbours, since repeats would be ties for a top-k to break either way. Each
    `variant`, from 1, puts them elsewhere between those."""
    for axis, extent in extents.items():
        known = tensor.shape[axis]
        if known == extent:
            continue
        if known == 0:
            tensor = tensor.new_zeros((*tensor.shape[:axis], extent, *tensor.shape[axis + 1 :]))
            continue
        places = torch.linspace(0, known - 1, extent, dtype=torch.float64, device="cpu")
        lower, upper, nearest = (
            tensor.index_select(axis, index.long().to(tensor.device))
            for index in (places.floor(), places.ceil(), places.round())
        )
        shares = places.frac().pow(variant).view(-1, *[1] * (tensor.dim() - 1 - axis)).to(tensor)
        between = lower.lerp(upper, shares) if tensor.is_floating_point() else nearest
        tensor = between.where(between.isfinite(), nearest) if between is not nearest else nearest
    return tensor
