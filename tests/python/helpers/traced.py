"""The operators of tests/libraries/traced in PyTorch, each with a way to draw its inputs."""

import torch


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def gated(size):
    def oracle(x, gate):
        root = torch.where(gate > 0, gate, 1).sqrt()
        return torch.where(gate > 0, root * (root + x * x) + x, 7), (gate > 0).long()

    shape = size(4), size(9), size(9)
    return [randn(*shape), randn(*shape)], [], oracle


def scatter(size):
    count, width = size(200), size(100)

    def oracle(x, scale, weight, place):
        terms = (x * scale).sin() * weight[:, None]
        return x.new_zeros(7, width).index_add(0, place + 1, terms)[1:6]

    inputs = randn(count, width), torch.randn(width), randn(count), torch.randint(-1, 6, (count,))
    return list(inputs), [5], oracle


def layer_norm(size):
    def oracle(x, weight, bias):
        centred = x - x.mean(-1, keepdim=True)
        y = centred * (centred.square().mean(-1, keepdim=True) + 0.5).rsqrt() * weight
        return y if bias is None else y + bias, (x * x).sum((0, 1)), x.mean(-1)

    shape = size(3), size(20), size(300)
    weights = shape[-1:], shape, (shape[1], 1), (shape[0], 1, shape[2])
    bias = randn(shape[-1]) if size(3) > 1 else None
    return [randn(*shape), randn(*weights[size(1000) % 4]), bias], [], oracle


def oscillator(size):
    def oracle(x, rate):
        place, speed, places = rate, 0, []
        for push in x:
            places.append(place)
            place, speed = 0.9 * place + 0.1 * speed, 0.5 * speed - place.sin() * rate / 4 + push
        return torch.stack(places), place * place + speed * speed

    width = size(50)
    return [randn(size(200), width), randn(width)], [], oracle


def decays(size):
    def oracle(x, rate, first):
        h, found = first.tanh(), []
        for step in x.T[:, :, None]:
            h = (rate + step + 3).sigmoid() * h + step.cos()
            found.append((h[:, ::2].square().sum(1) + 1).sqrt())
        return torch.stack(found, 1), (h / 8).sin()

    batch, width = size(3), size(6)
    return [randn(batch, size(200)), randn(width), randn(batch, width)], [], oracle


def bends(size):
    def oracle(a, b):
        y = torch.where(a > 0.25, torch.where(a > 0.25, a, 1).log() * b, a * a * b.tanh())
        y = y * ((b.abs() + 1) ** a + a.relu())
        return y, (a.round() - a.sin()).detach() + a.sin() + b * b.detach()

    width = size(100)
    return [randn(size(9), width), randn(width)], [0.25], oracle


PROBLEMS = [gated, scatter, layer_norm, oscillator, decays, bends]
