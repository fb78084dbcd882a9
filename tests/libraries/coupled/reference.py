"""References for the coupled operators, with no examples: `oneop check` must find the inputs."""

import torch


def attend(value, levels, locations, weights):
    total = (weights * locations[..., 1] * levels[:, :1]).sum((3, 4))
    return total[..., None] * value[:, -1:]


def selective_scan(u, a, b, skip, state):
    b = b if b.dim() == 4 else b[:, None]
    groups = torch.arange(u.shape[1], device=u.device) * b.shape[1] // max(u.shape[1], 1)
    total = (a[..., None] * b[:, groups]).sum(2)
    if skip is not None:
        total = total + skip[:, None]
    if state is not None:
        total = total + state.sum(2, keepdim=True)
    return total * u


def project(x, weight, batched):
    return x[..., :-1] @ weight.flatten(0, 1)


def append(cache, fresh, spare):
    return torch.cat([cache[:, : cache.shape[1] - fresh.shape[1]], fresh], 1)
