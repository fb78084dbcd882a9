"""Writes what tests/installed needs on another machine: make_kit.py FOLDER PLATFORM

That is oneop's wheel, the gallery's, and calls of the gallery with the results that they have here.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

import oneop

ROOT = Path(__file__).resolve().parents[1]
GALLERY = ROOT / "examples" / "gallery"


def calls() -> dict[str, list[Any]]:
    """Each is large enough for two threads."""
    randn, corners = torch.randn, (torch.rand(400, 2, 2) * 40).sort(1).values.flatten(1)
    boxes = torch.cat([torch.randint(2, (400, 1)), corners], 1)
    return {
        "causal_conv": [randn(4, 70, 1001), randn(70, 4), randn(70)],
        "cross_entropy": [randn(300, 1001), torch.randint(1001, (300,))],
        "dropout_add_norm": [randn(300, 999), randn(300, 999), randn(999), torch.tensor(7), 0.25],
        "farthest_points": [randn(8, 2000, 3), 50],
        "gated_recurrence": [randn(4, 300, 200), randn(4, 300, 200), randn(4, 200)],
        "knn": [randn(2, 500, 3), randn(2, 700, 3), 5],
        "nearest_point": [randn(2, 900, 3), randn(2, 700, 3)],
        "nms": [corners, torch.rand(400), 0.5],
        "quantise_rows": [randn(300, 1024)],
        "roi_align": [randn(2, 40, 40, 40), boxes, 7, 0.9, 2],
        "scatter_max": [randn(9000, 40), torch.randint(500, (9000,)), 500],
        "soft_dtw": [torch.rand(64, 40, 50), 0.5],
        "upfirdn": [randn(2, 20, 61, 63), randn(4, 4), 2, 1, 2, 1],
    }


def record(name: str, arguments: list[Any]) -> dict[str, Any]:
    """With the gradient of the first input, if the operator has one."""
    library = oneop.load(GALLERY)
    function = getattr(library, name)
    results = function(*arguments)
    found = {
        "arguments": arguments,
        "results": results if isinstance(results, tuple) else (results,),
    }
    if library._file.backward_of(library._file.operators[name]) is not None:
        leaf = arguments[0].clone().requires_grad_()
        results = function(leaf, *arguments[1:])
        first = results[0] if isinstance(results, tuple) else results
        found["gradient"] = torch.autograd.grad(first, leaf, first.detach())[0]
    return found


folder, platform = Path(sys.argv[1]), sys.argv[2]
subprocess.run([sys.executable, ROOT / "tools" / "build_wheel.py", folder, platform], check=True)
options = ["--platform", platform, "--wheel", str(folder)]
subprocess.run([sys.executable, "-m", "oneop", "build", GALLERY, *options], check=True)
torch.manual_seed(0)
torch.save({name: record(name, given) for name, given in calls().items()}, folder / "gallery.pt")
