"""The ways in which a tensor's elements may lie in memory."""

from torch import Tensor


def sliced(tensor: Tensor) -> Tensor:
    """Every other element of a wider tensor."""
    if tensor.dim() == 0:
        return tensor
    wider = tensor.new_zeros((*tensor.shape[:-1], 2 * tensor.shape[-1] + 1))
    return wider[..., 1::2].copy_(tensor)


def cropped(tensor: Tensor) -> Tensor:
    """Dense rows, with a gap after each row, each matrix and so on."""
    larger = tensor.new_zeros([extent + (axis > 0) for axis, extent in enumerate(tensor.shape)])
    return larger.as_strided(tensor.shape, larger.stride()).copy_(tensor)


def shifted(tensor: Tensor) -> Tensor:
    """Dense, at an address that no vector is aligned to."""
    return tensor.new_zeros(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


def reordered(tensor: Tensor) -> Tensor:
    """Channels-last where there are channels, and otherwise transposed."""
    if tensor.dim() < 2:
        return tensor
    axis = int(tensor.dim() > 3)
    return tensor.movedim(axis, -1).contiguous().movedim(-1, axis)


def expanded(tensor: Tensor) -> Tensor:
    """The first item, repeated with a stride of 0."""
    return tensor[:1].expand(tensor.shape) if tensor.numel() > 1 else tensor


SAME_VALUES = (sliced, cropped, shifted, reordered)
