"""The model that files/0.1.0/ holds in each format. It calls every operator of two libraries."""

import torch

import oneop
from oneop import ops


class Net(torch.nn.Module):
    def __init__(self, library):
        super().__init__()
        self.square_plus, self.rms_norm = library.square_plus, library.rms_norm
        self.weight = torch.nn.Parameter(torch.ones(8))
        self.cell = oneop.nn.LLTM(6, 4)

    def forward(self, image, quad):
        box = torch.tensor([[0.0, 0], [7, 0], [7, 5], [0, 5]])
        matrices, index = ops.perspective_transform(quad, box), torch.zeros(2, dtype=torch.int64)
        colours = {"mean": [0.5, 0.4, 0.3], "std": 0.25, "reverse_channels": True}
        crops = ops.warp_crops(image, matrices, index, (6, 8), "cubic", "reflect", **colours)
        whole = ops.warp_perspective(image, matrices, (6, 8), border_value=0.5)
        whole = whole + ops.warp_affine(image, matrices[:, :2], (6, 8), border="wrap")
        x = self.rms_norm(self.square_plus(ops.ncrelu(crops + whole), 2.0), self.weight)
        return self.cell(x.mean([2, 3]), (x[:, 0, 0, :4], x[:, 1, 0, :4]))[0]
