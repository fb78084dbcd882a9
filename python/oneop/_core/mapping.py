"""vmap for any host: one call that does the work of every sample, by way of a batch axis."""

from collections.abc import Callable, Sequence
from typing import Any

from oneop._core import batch_axes
from oneop._core.table import Operator, Port

# That call's inputs, and what gives one of its outputs a first axis for the samples. The function
# also takes the output's port, and its shape for one sample.
Merged = tuple[list[Any], Callable[[Any, Port, Sequence[Any]], Any]]


def merge(
    arrays: Any,
    operator: Operator,
    inputs: Sequence[Any],
    mapped: Sequence[bool],
    count: Any,
    outputs: Sequence[Port],
) -> Merged | None:
    """`arrays` is torch or jax.numpy. A mapped input has its `count` samples on its first axis.

    The result is None unless those inputs and these outputs share a batch axis.
    """
    shapes = [
        None if x is None else tuple(x.shape[is_mapped:])
        for x, is_mapped in zip(inputs, mapped, strict=True)
    ]

    def repeated(i: int) -> Any:
        return inputs[i] if mapped[i] else arrays.broadcast_to(inputs[i], (count, *inputs[i].shape))

    present = [
        (i, operator.inputs[i], shape) for i, shape in enumerate(shapes) if shape is not None
    ]
    needed = [*(port for i, port, _ in present if mapped[i]), *outputs]
    merged = list(inputs)
    if all(map(batch_axes.takes_leading, needed)):
        leading = [(port, shape) for _, port, shape in present if batch_axes.takes_leading(port)]
        if any(len(shape) < batch_axes.trailing_rank(port) for port, shape in leading):
            return None  # a new first axis would be taken for one that this input leaves out
        ranks = {
            i: batch_axes.leading_rank(port, len(shape))
            for i, port, shape in present
            if batch_axes.takes_leading(port)
        }
        for i, rank in ranks.items():
            merged[i] = repeated(i)[(slice(None), *[None] * (max(ranks.values()) - rank))]
        return merged, lambda y, _, shape: y.reshape((count, *shape))

    axes = {i: batch_axes.of_port(port, len(shape)) for i, port, shape in present}
    shared = set.intersection(
        *(set(own) for i, own in axes.items() if mapped[i]),
        *(set(port.batch_axes) for port in outputs),
    )
    if not shared:
        return None
    # An input that has the axis and is not mapped must be repeated, so the fewer the better.
    letter = min(sorted(shared), key=lambda letter: sum(letter in own for own in axes.values()))
    for i, _, shape in present:
        if (axis := axes[i].get(letter)) is not None:
            joined = (*shape[:axis], count * shape[axis], *shape[axis + 1 :])
            merged[i] = arrays.moveaxis(repeated(i), 0, axis).reshape(joined)

    def separate(y: Any, port: Port, shape: Sequence[Any]) -> Any:
        axis = port.batch_axes.index(letter)
        return arrays.moveaxis(y.reshape((*shape[:axis], count, *shape[axis:])), axis, 0)

    return merged, separate
