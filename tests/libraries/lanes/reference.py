import torch
from torch.nn import functional


def scatter_rows(x, index, size):
    rows = torch.where((index >= 0) & (index < size), index, size)
    y = x.new_zeros(size + 1, x.shape[1]).index_add(0, rows, x)
    counts = rows.new_zeros(size + 1).index_add(0, rows, torch.full_like(rows, x.shape[1]))
    return y[:size], counts[:size].int()


def take(x, index):
    inside = (index >= 0) & (index < x.shape[1])
    return functional.pad(x, (0, 1)).gather(1, torch.where(inside, index, x.shape[1]).long())


def amplify(x, gain=None):
    return (x if gain is None else x * (1 + gain)) + functional.pad(x, (1, 0))[:, :, :-1]


def centre(x):
    centred = x - x.amin(1, keepdim=True) if x.shape[1] else x
    return torch.stack([x[:, :1].sum(), centred.sum(), torch.ones_like(x).sum()]), centred


def rotate(x, angle):
    even, odd, angle = x[:, 0::2], x[:, 1::2], angle.to(x.dtype)
    pairs = even * angle.cos() - odd * angle.sin(), even * angle.sin() + odd * angle.cos()
    return torch.stack(pairs, 2).flatten(1)


def above(x, allowed):
    position = torch.arange(x.shape[0], device=x.device)
    return (x > position * 0.5) & (position != 3) & allowed


def first_positive(x):
    return ((x > 0).long().cumsum(1) == 0).sum(1)


def spread(x):
    z = x.float().permute(2, 0, 1)[:, :, None] * torch.arange(3, device=x.device)[:, None]
    return x.transpose(1, 2).contiguous(), z


def lower(x):
    return x.tril()


def polar(radius, angle):
    return radius * angle.cos(), radius * angle.sin()


def quantise(x, error):
    return x.round().expand_as(error), error + (x - x.round())


NOT_EXPORTABLE = {"scatter_rows"}
