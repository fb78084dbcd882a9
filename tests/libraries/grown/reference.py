import torch


def affine(x, scale, bias, shift):
    y = x * scale + shift
    return y if bias is None else y + bias


def add_bytes(x, text):
    return x + sum(text.encode())


def scatter(x, index, size):
    precise = x.to(torch.promote_types(x.dtype, torch.float32))
    chosen = index[:, :, None] == torch.arange(size)
    return (precise[:, :, None] * chosen).sum(1).to(x.dtype)


def head(x, count):
    return x[:count] * 1


def unpack(x, bits):
    return x.repeat(2 if bits == 4 else 1) * bits


def scale_(x, factor):
    return x * factor


def between(x, low, high):
    return x.clamp(low, high)


def between_examples():
    yield {"x": torch.linspace(-1, 1, 24).reshape(4, 6), "low": -0.25, "high": 0.5}
