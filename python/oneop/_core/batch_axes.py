"""Finds an operator's batch axes in tensors of given ranks."""

from collections.abc import Sequence

from oneop._core.table import Operator, Port

LEADING = "..."


def has_any(operator: Operator) -> bool:
    return any(port.batch_axes.strip("_") for port in operator.inputs)


def takes_leading(port: Port) -> bool:
    return port.batch_axes.startswith(LEADING)


def leading_rank(port: Port, rank: int) -> int:
    return max(rank - (len(port.batch_axes) - len(LEADING)), 0)


def of_port(port: Port, rank: int | None) -> dict[str, int]:
    """Each batch axis's position, by its letter. Leading axes count back: "-1", "-2" and so on."""
    if rank is None:
        return {}
    if takes_leading(port):
        count = leading_rank(port, rank)
        return {str(axis - count): axis for axis in range(count)}
    return {letter: axis for axis, letter in enumerate(port.batch_axes[:rank]) if letter != "_"}


def splits(
    operator: Operator, shapes: Sequence[Sequence[int] | None], pieces: int
) -> dict[str, list[int | None]]:
    """The ways to cut a call into that many pieces. `shapes` are the inputs' and then the outputs'.

    Each way gives the axis on which to cut each tensor. With None, every piece takes the whole of
    an input, and gives a term of an output.
    """
    ports = (*operator.inputs, *operator.outputs)
    pairs = zip(ports, shapes, strict=True)
    found = [of_port(port, None if shape is None else len(shape)) for port, shape in pairs]
    ways = {}
    for name in sorted({name for axes in found for name in axes}):
        extents = [
            shape[axes[name]] if shape is not None and name in axes else 1
            for shape, axes in zip(shapes, found, strict=True)
        ]
        cut = [extent for extent in extents if extent != 1]  # an extent of 1 broadcasts
        # Extents that differ, as heads and heads * channels do, must be cut at the same places.
        alike = all(extent == cut[0] for extent in cut)
        if cut and (alike or all(extent % pieces == 0 for extent in cut)):
            ways[name] = [
                None if extent == 1 else axes[name]
                for axes, extent in zip(found, extents, strict=True)
            ]
    return ways
