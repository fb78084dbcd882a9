"""Teaches an LLTM to add up the marked numbers of a sequence, beside the plain PyTorch cell."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from rich.progress import track
from torch import Tensor

import oneop

STEPS, LENGTH, BATCH, STATE = 300, 10, 64, 32


class PlainLLTM(oneop.nn.LLTM):
    def forward(self, input: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        hidden, cell = state
        gates = torch.nn.functional.linear(
            torch.cat([hidden, input], 1), self.weights, self.bias
        ).chunk(3, 1)
        cell = cell + torch.nn.functional.elu(gates[2]) * torch.sigmoid(gates[0])
        return torch.tanh(cell) * torch.sigmoid(gates[1]), cell


def train(kind: type[oneop.nn.LLTM]) -> list[float]:
    torch.manual_seed(0)
    cell, head = kind(2, STATE), torch.nn.Linear(STATE, 1)
    optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()], 5e-3)
    losses = []
    for _ in track(range(STEPS), kind.__name__):
        numbers, marks = torch.rand(LENGTH, BATCH) - 0.5, (torch.rand(LENGTH, BATCH) < 0.3).float()
        state = torch.zeros(BATCH, STATE), torch.zeros(BATCH, STATE)
        for item in torch.stack([numbers, marks], 2):
            state = cell(item, state)
        loss = torch.nn.functional.mse_loss(head(state[0])[:, 0], (numbers * marks).sum(0))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/lltm.png"))
    out = parser.parse_args().out

    fused, plain = train(oneop.nn.LLTM), train(PlainLLTM)
    gap = max(abs(a - b) / b for a, b in zip(fused, plain, strict=True))
    print(f"Loss: {fused[0]:.4f} at the start, {fused[-1]:.4f} at the end")
    print(f"Largest relative gap between the curves: {gap:.6f}")

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(plain, linewidth=4, color="lightgrey", label="plain PyTorch cell")
    axes.semilogy(fused, linewidth=1, label="oneop.nn.LLTM")
    axes.set(xlabel="step", ylabel="mean squared error")
    axes.legend()
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
