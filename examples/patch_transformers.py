"""Patches a model of `transformers`, exports it with dynamic sizes, and runs it in ONNX Runtime.

The model takes either tokens, as Mamba does, or one image, as Deformable DETR does. Each result is
compared with the unpatched model's, on random inputs.
"""

import argparse
import inspect
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import oneop

OUTPUTS = ("logits", "pred_boxes", "class_queries_logits", "masks_queries_logits")
TOLERANCE = 2e-3  # as a fraction of an output's largest value


class Plain(torch.nn.Module):
    """One tensor in and a few out, where transformers has keywords, caches and output classes."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        outputs = self.model(x) if x.is_floating_point() else self.model(x, use_cache=False)
        names = [name for name in OUTPUTS if name in outputs] or ["last_hidden_state"]
        return {name: outputs[name] for name in names}


def load(name: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(name)
    saved_as = (config.architectures or ["AutoModel"])[0]
    model = getattr(transformers, saved_as).from_pretrained(name, dtype=torch.float32)
    _, *others = inspect.signature(model.forward).parameters.values()
    needed = [p.name for p in others if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
    if needed:
        sys.exit(f"{saved_as} also needs {', '.join(needed)}, and this example gives one input")
    return model


def compare(where: str, x: Tensor, got: list[Any], expected: dict[str, Tensor]) -> None:
    difference = torch.stack(
        [
            (torch.as_tensor(a) - b).abs().max() / b.abs().max().clamp(min=1e-30)
            for a, b in zip(got, expected.values(), strict=True)
        ]
    ).max()
    print(f"{where}, input {'x'.join(map(str, x.shape))}: relative difference {difference:.1e}")
    if not difference < TOLERANCE:
        sys.exit("that is more than rounding explains")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--out", type=Path, default=Path("out/patched.onnx"))
    parser.add_argument("--size", type=int, default=640, help="the first image's height and width")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = load(args.model)
    if model.main_input_name == "input_ids":
        inputs = [torch.randint(model.config.vocab_size, (1, length)) for length in (16, 1, 200)]
        axes = [1]
    else:
        sizes = (args.size, args.size), (args.size - 32, args.size + 64)
        inputs = [torch.randn(1, 3, *size) for size in sizes]
        axes = [2, 3]
    plain = Plain(model).eval()
    expected = [plain(x) for x in inputs]

    count = oneop.transformers.patch(model)
    print(f"patched {count} layers of {type(model).__name__}")
    if count == 0:
        sys.exit(1)
    compare("PyTorch", inputs[0], list(plain(inputs[0]).values()), expected[0])

    args.out.parent.mkdir(parents=True, exist_ok=True)
    oneop.onnx.export(
        plain,
        inputs[0],
        args.out,
        dynamic_shapes=[dict.fromkeys(axes, torch.export.Dim.DYNAMIC)],
        input_names=[model.main_input_name],
        output_names=list(expected[0]),
    )
    print(f"wrote {args.out}")

    session = oneop.onnx.session(args.out)
    for x, wanted in zip(inputs, expected, strict=True):
        compare("ONNX Runtime", x, session.run(None, {model.main_input_name: x.numpy()}), wanted)


if __name__ == "__main__":
    main()
