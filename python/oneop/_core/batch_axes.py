"""Finds an operator's batch axes in tensors of given ranks."""

from collections.abc import Sequence

from oneop._core.table import Operator, Port

LEADING = "..."


def has_any(operator: Operator) -> bool:
    return any(port.batch_axes.strip("_") for port in operator.inputs)


def takes_leading(port: Port) -> bool:
    return port.batch_axes.startswith(LEADING)


def trailing_rank(port: Port) -> int:
    return len(port.batch_axes) - len(LEADING)


def leading_rank(port: Port, rank: int) -> int:
    return max(rank - trailing_rank(port), 0)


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
        # Only a leading axis broadcasts. A single head does not, beside heads * channels.
        cuts = {
            n: shape[axes[name]]
            for n, (shape, axes) in enumerate(zip(shapes, found, strict=True))
            if shape is not None and name in axes and (name.isalpha() or shape[axes[name]] != 1)
        }
        # Extents that differ must be cut at the same places.
        extents = list(cuts.values())
        alike = all(extent == extents[0] for extent in extents)
        if cuts and 1 not in extents and (alike or all(extent % pieces == 0 for extent in extents)):
            ways[name] = [axes[name] if n in cuts else None for n, axes in enumerate(found)]
    return ways
