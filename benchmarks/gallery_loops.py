"""The operators that gather, filter and recur: the gallery's six, and those of more_loops."""

import functools
import math

import torch
from problem import Problem, Sizes, compiled, reference_of
from torch import Tensor
from torch.nn import functional


def causal_conv(sizes: Sizes) -> Problem:
    channels, steps, taps = sizes.between(64, 2048), sizes.between(25, 4096), sizes.randint(2, 4)
    batch = math.ceil(sizes.work(3e5, 4e6) / (channels * steps))

    def by_conv1d(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        whole = functional.conv1d(x, weight[:, None], bias, padding=taps - 1, groups=channels)
        return functional.silu(whole[..., :steps])

    inputs = torch.randn(batch, channels, steps), torch.randn(channels, taps), torch.randn(channels)
    peers = {"conv1d": by_conv1d, "compiled": compiled(reference_of("causal_conv"))}
    return Problem(list(inputs), [], peers)


def roi_align(sizes: Sizes) -> Problem:
    images, channels = sizes.randint(1, 2), sizes.between(24, 256)
    height, width, count = sizes.between(30, 200), sizes.between(30, 200), sizes.work(50, 500)
    corners = torch.rand(count, 2, 2).sort(1).values.flatten(1) * torch.tensor([width, height] * 2)
    boxes = torch.cat([torch.randint(images, (count, 1)), corners], 1)
    size = sizes.choice([7, 7, 14])

    def by_torchvision(image: Tensor, boxes: Tensor) -> Tensor:
        """It has no bfloat16 kernel, and casts so under autocast."""
        import torchvision

        pooled = torchvision.ops.roi_align(image.float(), boxes.float(), size, 1.0, 2, aligned=True)
        return pooled.to(image.dtype)

    image = torch.randn(images, channels, height, width)
    return Problem([image, boxes], [size, 1.0, 2], {"torchvision": by_torchvision}, (1,))


def gated_recurrence(sizes: Sizes) -> Problem:
    steps, channels = sizes.between(64, 2048), sizes.between(40, 1024)
    shape = math.ceil(sizes.work(3e5, 4e6) / (channels * steps)), steps, channels
    inputs = [torch.randn(shape), torch.randn(shape), torch.randn(shape[0], channels)]
    return Problem(inputs, [], {"an eager loop": reference_of("gated_recurrence")})


def nearest_point(sizes: Sizes) -> Problem:
    clouds = sizes.work(1, 8)
    inputs = [torch.randn(clouds, sizes.between(200, 3000), 3) for _ in "ab"]
    peers = {
        "cdist": lambda a, b: torch.cdist(a.float(), b.float()).min(2),
        "compiled": compiled(reference_of("nearest_point")),
    }
    return Problem(inputs, [], peers)


def cross_entropy(sizes: Sizes) -> Problem:
    classes = sizes.between(25, 100_000)
    count = math.ceil(sizes.work(5e5, 1e7) / classes)
    fused = functools.partial(functional.cross_entropy, reduction="none")
    inputs = [torch.randn(count, classes) * 3, torch.randint(classes, (count,))]
    return Problem(inputs, [], {"eager": fused, "compiled": compiled(fused)})


def upfirdn(sizes: Sizes) -> Problem:
    channels, height, width = sizes.between(3, 256), sizes.between(16, 256), sizes.between(16, 256)
    batch = math.ceil(sizes.work(2e5, 2e6) / (channels * height * width))
    up, down = sizes.choice([(2, 1), (2, 1), (1, 2), (1, 1)])
    taps = 4
    padding = 2 if up > 1 else 1

    def by_convolution(x: Tensor, filter: Tensor) -> Tensor:
        weight = filter.expand(channels, 1, taps, taps)
        if up == 1:
            return functional.conv2d(x, weight, stride=down, padding=padding, groups=channels)
        return functional.conv_transpose2d(
            x, weight.flip(2, 3), stride=up, padding=taps - 1 - padding, groups=channels
        )

    inputs = [torch.randn(batch, channels, height, width), torch.randn(taps, taps)]
    name = "conv2d" if up == 1 else "conv_transpose2d"
    return Problem(inputs, [up, down, padding, 1], {name: by_convolution}, (1,))


def local_correlation(sizes: Sizes) -> Problem:
    batch, channels = sizes.randint(1, 2), sizes.between(32, 128)
    height, width, radius = sizes.between(24, 56), sizes.between(40, 128), sizes.randint(3, 4)
    side, wide = 2 * radius + 1, width + 2 * radius

    def by_windows(a: Tensor, b: Tensor) -> Tensor:
        windows = functional.pad(b, [radius] * 4).unfold(2, height, 1).unfold(3, width, 1)
        return (a[:, :, None, None] * windows).sum(1).flatten(1, 2) / channels**0.5

    def by_products(a: Tensor, b: Tensor) -> Tensor:
        """A matrix product for each row, of which a band is kept."""
        rows = functional.pad(b, [radius] * 4).transpose(1, 2).contiguous()
        pixels = a.permute(0, 2, 3, 1).contiguous()
        band = (batch, side, height, width), (height * width * wide, 1, width * wide, wide + 1)
        bands = [(pixels @ rows[:, i : i + height]).as_strided(*band) for i in range(side)]
        return torch.cat(bands, 1) / channels**0.5

    inputs = [torch.randn(batch, channels, height, width) for _ in "ab"]
    return Problem(inputs, [radius], {"matmul": by_products, "compiled": compiled(by_windows)})


def three_interpolate(sizes: Sizes) -> Problem:
    batch, channels, known = sizes.between(2, 8), sizes.between(64, 512), sizes.between(64, 1024)

    def by_bags(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        rows = (index + torch.arange(batch)[:, None, None] * known).flatten(0, 1)
        table = features.transpose(1, 2).reshape(-1, channels)
        sums = functional.embedding_bag(
            rows, table, per_sample_weights=weight.flatten(0, 1), mode="sum"
        )
        return sums.view(batch, -1, channels).transpose(1, 2).contiguous()

    points = batch, 4 * known, 3
    inputs = [torch.randn(batch, channels, known), torch.randint(known, points), torch.rand(points)]
    peers = {"embedding_bag": by_bags, "compiled": compiled(reference_of("three_interpolate"))}
    return Problem(inputs, [], peers)


GALLERY = causal_conv, roi_align, gated_recurrence, nearest_point, cross_entropy, upfirdn
MORE = local_correlation, three_interpolate
