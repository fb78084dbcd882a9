import torch


def mix(a, b, weights):
    y = a * weights[0] + 0 * b
    y += weights[1] * b * b  # in place, which portable export must cope with
    return y


def pool(x, shift, step, scale):
    y = x[::step] * (1 if scale is None else scale) + (0 if shift is None else shift)
    count = torch.sym_max(torch.sym_min((x.shape[0] + 3) // 2 - 1, 5), 1)
    return y, torch.full((count,), -7, dtype=torch.int32, device=x.device)


def affine(x, columns, rows):
    return x * columns + rows[:, None]


def affine_examples():
    yield {"x": torch.randn(70, 301), "columns": torch.randn(301), "rows": torch.randn(70)}


def grow(x):
    return torch.exp(x)


def grow_backward(grad_y, y, wanted):
    return grad_y * y


def square(x):
    return x * x, 2 * x


def square_backward(grad_y, slope, wanted):
    return grad_y * slope
