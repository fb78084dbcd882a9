# Generated from the library's signatures.
from collections.abc import Sequence
from typing import Literal

from numpy import ndarray
from torch import Tensor

def deformable_attention(
    value: Tensor | ndarray,
    spatial_shapes: Tensor | ndarray,
    sampling_locations: Tensor | ndarray,
    attention_weights: Tensor | ndarray,
) -> Tensor:
    """Multi-scale deformable attention. `value` is [B, S, H, D], `spatial_shapes` [L, 2],
    `sampling_locations` [B, Q, H, L, P, 2] and `attention_weights` [B, Q, H, L, P].
    Returns [B, Q, H * D].

    Dtypes:
        value: float32, float16, float64, bfloat16
        spatial_shapes: int32, int64
        sampling_locations: float32, float16, float64, bfloat16
        attention_weights: float32, float16, float64, bfloat16
    """

def lltm_cell(
    gates: Tensor | ndarray,
    cell: Tensor | ndarray,
) -> tuple[Tensor, Tensor]:
    """One LLTM step. `gates` is [B, 3S], in the order input, output, candidate, and `cell` is
    [B, S]. Returns the hidden state and the new cell.

    Dtypes:
        gates: float32, float16, float64, bfloat16
        cell: float32, float16, float64, bfloat16
    """

def ncrelu(
    x: Tensor | ndarray,
    dim: int = 1,
) -> Tensor:
    """Joins max(x, 0) and min(x, 0) along `dim`, which doubles.

    Dtypes:
        x: float32, float16, float64, bfloat16
    """

def perspective_transform(
    source: Tensor | ndarray,
    destination: Tensor | ndarray,
) -> Tensor:
    """The [..., 3, 3] homography that takes the [..., 4, 2] points `source`, in (x, y) order,
    to `destination`. It has the dtype of `source`. Leading axes broadcast. A degenerate
    quad gives the zero matrix.

    Dtypes:
        source: float32, float64
        destination: float32, float64
    """

def selective_scan(
    u: Tensor | ndarray,
    delta: Tensor | ndarray,
    a: Tensor | ndarray,
    b: Tensor | ndarray,
    c: Tensor | ndarray,
    d: Tensor | ndarray | None = None,
    z: Tensor | ndarray | None = None,
    delta_bias: Tensor | ndarray | None = None,
    state: Tensor | ndarray | None = None,
    delta_softplus: bool = False,
) -> tuple[Tensor, Tensor]:
    """Mamba's selective scan. `u`, `delta` and `z` are [B, D, L], `a` is [D, N], `b` and `c` are
    [B, N, L] or [B, G, N, L], `d` and `delta_bias` are [D], and `state` is [B, D, N].
    Returns the output, like `u`, and the last state.

    Dtypes:
        u: float32, float16, float64, bfloat16
        delta: float32, float16, float64, bfloat16
        a: float32, float16, float64, bfloat16
        b: float32, float16, float64, bfloat16
        c: float32, float16, float64, bfloat16
        d: float32, float16, float64, bfloat16
        z: float32, float16, float64, bfloat16
        delta_bias: float32, float16, float64, bfloat16
        state: float32, float16, float64, bfloat16
    """

def warp_perspective(
    image: Tensor | ndarray,
    matrix: Tensor | ndarray,
    size: Sequence[int] | None = None,
    interpolation: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    border: Literal["constant", "replicate", "reflect", "reflect101", "wrap"] = "constant",
    border_value: float | Sequence[float] = 0.0,
    inverse: bool = False,
    layout: Literal["nchw", "nhwc"] = "nchw",
) -> Tensor:
    """Warps `image` by a [3, 3] or [N, 3, 3] `matrix` that maps source (x, y, 1) to
    destination, or the other way if `inverse`. `size` is (height, width), by
    default the image's.

    Dtypes:
        image: float32, uint8, int8, uint16, int16, int32, int64, bool, float16, float64,
            uint32, bfloat16
        matrix: float32, float64
    """

def warp_affine(
    image: Tensor | ndarray,
    matrix: Tensor | ndarray,
    size: Sequence[int] | None = None,
    interpolation: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    border: Literal["constant", "replicate", "reflect", "reflect101", "wrap"] = "constant",
    border_value: float | Sequence[float] = 0.0,
    inverse: bool = False,
    layout: Literal["nchw", "nhwc"] = "nchw",
) -> Tensor:
    """Like warp_perspective, with a [2, 3] or [N, 2, 3] `matrix`.

    Dtypes:
        image: float32, uint8, int8, uint16, int16, int32, int64, bool, float16, float64,
            uint32, bfloat16
        matrix: float32, float64
    """

def warp_crops(
    images: Tensor | ndarray,
    matrices: Tensor | ndarray,
    image_index: Tensor | ndarray,
    size: Sequence[int],
    interpolation: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    border: Literal["constant", "replicate", "reflect", "reflect101", "wrap"] = "constant",
    border_value: float | Sequence[float] = 0.0,
    inverse: bool = False,
    layout: Literal["nchw", "nhwc"] = "nchw",
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    reverse_channels: bool = False,
    dtype: Literal["float32", "float16", "bfloat16"] = "float32",
    valid_size: Tensor | ndarray | None = None,
    pad_value: float = 0.0,
) -> Tensor:
    """Cuts K perspective crops of `size` (height, width) from `images`, as
    [K, C, height, width]. Crop k warps image `image_index[k]` by `matrices[k]`. Its
    channels are reversed if asked, and each value becomes (value - mean) / std. An index
    outside the batch gives border value. With `valid_size` [K, 2], only that (height, width)
    of each crop is sampled, and the rest is `pad_value`.

    Dtypes:
        images: float32, uint8, uint16, int16, float16, float64, bfloat16
        matrices: float32, float64
        image_index: int32, int64
        valid_size: int32, int64
    """
