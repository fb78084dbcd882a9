"""export.py FILE: one graph that solves, crops, normalises and scores any number of quads."""

import sys

import torch
from torch import Tensor

import oneop

HEIGHT, WIDTH = 48, 160


class Recogniser(torch.nn.Module):
    """The network is untrained: it stands where a real recogniser would."""

    def __init__(self) -> None:
        super().__init__()
        self.box = torch.nn.Buffer(
            torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * torch.tensor([WIDTH - 1, HEIGHT - 1])
        )
        self.features = torch.nn.Sequential(
            torch.nn.Conv2d(3, 8, 3, 2), oneop.nn.NCReLU(), torch.nn.Conv2d(16, 10, 3, 2)
        )

    def forward(self, frames: Tensor, quads: Tensor, frame_index: Tensor) -> tuple[Tensor, Tensor]:
        matrices = oneop.ops.perspective_transform(quads, self.box)
        crops = oneop.ops.warp_crops(
            frames, matrices, frame_index, (HEIGHT, WIDTH), layout="nhwc", mean=127.5, std=127.5
        )
        return crops, self.features(crops).mean((2, 3))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: export.py MODEL.onnx")
    model, free = Recogniser(), torch.export.Dim.DYNAMIC
    frames = torch.randint(256, (2, 90, 200, 3), dtype=torch.uint8)
    example = frames, model.box + 9 * torch.rand(5, 4, 2), torch.tensor([0, 1, 1, 0, -1])
    shapes = {0: free, 1: free, 2: free}, {0: free}, {0: free}
    oneop.onnx.export(
        model, example, sys.argv[1], dynamic_shapes=shapes, output_names=["crops", "scores"]
    )


if __name__ == "__main__":
    main()
