"""The CPU benchmarks. Prints rows as they come, and writes the tables and a chart to --out."""

import argparse
import importlib.metadata
import re
import statistics
from pathlib import Path

import authors
import gallery
import inference
import models
import torch
import training
import warp
import warp_sweep
from matplotlib.figure import Figure
from rows import HEADER, Row, threads

import hosts
import oneop

GROUPS = {
    "training": training.warp,
    "lltm": training.lltm,
    "ncrelu": inference.ncrelu,
    "portable": inference.portable_warp,
    "crops": inference.crops,
    "scaling": warp.scaling,
    "hosts: tiny calls": hosts.tiny_calls,
    "hosts: NumPy": hosts.in_numpy,
    "hosts: JAX": hosts.in_jax,
    "models: attention": models.attention,
    "models: detector": models.detector,
    "models: scan": models.scan,
}


def machine() -> str:
    cpu = dict(
        re.findall(r"^(model name|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    packages = ("torch", "onnxruntime", "opencv-python-headless", "kornia", "transformers")
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages)
    kernels = oneop.load(oneop.library_path())._file.instruction_set
    return f"{cpu.get('model name')} (model {cpu.get('model')}), {kernels} kernels; {versions}"


def summary(rows: dict[tuple[warp.Case, int], Row]) -> str:
    lines = [
        "| Interpolation | Threads | Cases | Geometric mean | Under 1.5x | Slowest case |",
        "|---|--:|--:|--:|--:|---|",
    ]
    for name, count in dict.fromkeys((case.interpolation, count) for case, count in rows):
        group = [row for (case, n), row in rows.items() if (case.interpolation, n) == (name, count)]
        worst = min(group, key=lambda row: row.ratio)
        mean = statistics.geometric_mean(row.ratio for row in group)
        low = sum(row.ratio < 1.5 for row in group)
        lines.append(
            f"| {name} | {count} | {len(group)} | {mean:.2f}x | {low} | "
            f"{worst.ratio:.2f}x: {worst.work.split(', ', 1)[1]} |"
        )
    return "\n".join(lines)


def chart(rows: dict[tuple[warp.Case, int], Row], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    formats = list(warp.FORMATS)
    for axes, name in zip(
        figure.subplots(1, 3, sharex=True, sharey=True), warp.INTERPOLATIONS, strict=True
    ):
        for order, count in enumerate(sorted({count for _, count in rows})):
            group = [
                (case, row)
                for (case, n), row in rows.items()
                if (case.interpolation, n) == (name, count)
            ]
            heights = [formats.index(case.format) + 0.3 * order - 0.15 for case, _ in group]
            axes.scatter(
                [row.ratio for _, row in group],
                heights,
                s=14,
                alpha=0.6,
                label=f"{count} thread{'s' * (count > 1)}",
            )
        axes.axvline(1, color="black", linewidth=1)
        axes.set(
            title=name, xscale="log", xlabel="times OpenCV's speed", ylim=(len(formats) - 0.5, -0.5)
        )
        axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
        axes.set_yticks(range(len(formats)), formats)
        axes.minorticks_off()
        axes.grid(axis="x", alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only",
        nargs="?",
        default="",
        help=f"a pattern for the gallery, formulas, warp cases or groups ({', '.join(GROUPS)})",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="at least, for each formula and warp case"
    )
    parser.add_argument("--every-dtype", action="store_true", help="for each formula at each size")
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()

    print(f"{machine()}\n\n{HEADER}")
    warps: dict[tuple[warp.Case, int], Row] = {}
    formulas: dict[tuple[authors.Case, int], Row] = {}
    sweep: dict[tuple[warp_sweep.Case, int], Row] = {}
    loops: dict[tuple[gallery.Case, int], Row] = {}
    others: list[Row] = []
    for count in args.threads:
        torch.manual_seed(0)
        with threads(count):
            for formula in (
                case
                for case in authors.cases(count, args.every_dtype)
                if re.search(args.only, str(case))
            ):
                formulas[formula, count] = authors.measure(formula, args.seconds)
                print(formulas[formula, count], flush=True)
            for loop in (case for case in gallery.cases() if re.search(args.only, str(case))):
                loops[loop, count] = gallery.measure(loop, args.seconds)
                print(loops[loop, count], flush=True)
            for case in (case for case in warp.CASES if re.search(args.only, str(case))):
                warps[case, count] = warp.measure(case, args.seconds)
                print(warps[case, count], flush=True)
            for drawn in map(warp_sweep.draw, range(warp_sweep.COUNT)):
                if re.search(args.only, str(drawn)):
                    sweep[drawn, count] = warp_sweep.measure(drawn, args.seconds / 5)
                    print(sweep[drawn, count], flush=True)
            for row in (
                row
                for name, group in GROUPS.items()
                if re.search(args.only, name)
                for row in group()
            ):
                others.append(row)
                print(row, flush=True)

    others.sort(key=lambda row: row.work)
    tables = (
        gallery.summary(loops),
        authors.summary(formulas),
        warp_sweep.summary(sweep),
        summary(warps),
    )
    report = "\n\n".join([*tables, "\n".join([HEADER, *map(str, others)])])
    print(f"\n{report}")
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "summary.md").write_text(f"{machine()}\n\n{report}\n")
    if formulas:
        (args.out / "formulas.md").write_text("\n".join([HEADER, *map(str, formulas.values()), ""]))
        authors.chart(formulas, args.out / "formulas.png")
    if loops:
        (args.out / "gallery.md").write_text("\n".join([HEADER, *map(str, loops.values()), ""]))
    if sweep:
        (args.out / "warp-sweep.md").write_text("\n".join([HEADER, *map(str, sweep.values()), ""]))
    if warps:
        (args.out / "warp-cases.md").write_text("\n".join([HEADER, *map(str, warps.values()), ""]))
        chart(warps, args.out / "warp.png")


if __name__ == "__main__":
    main()
