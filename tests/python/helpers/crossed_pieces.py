"""What selection, scratch, sorting, counts, random numbers and 8 bits add to crossed.py."""

from collections.abc import Callable
from typing import NamedTuple

import philox

NOISE = philox.uniform(7, 5)  # the tests' rows have five columns

REFERENCE_HEAD = """
import torch

def _rank(w):
    own, other, column = w[..., None], w[..., None, :], torch.arange(w.shape[-1])
    return ((other > own) | ((other == own) & (column < column[:, None]))).long().sum(-1)
"""

_SORT = """
Index j = i;
for (int64_t& k = j.at[j.rank - 1] = 0; k < keys.size(0); ++k) keys(k) = {w_at_j};
sorter.argsort(context, keys, order, Order::descending);
for (int64_t k = 0; order(k) != {column}; ++k) total += 1;
"""


class Piece(NamedTuple):
    """In a team's `loops`, key(c) is the weight, and `body` computes one element."""

    fits: Callable
    in_python: str = "0"  # its term
    term: str = ""
    loops: str = "team.each(width, [&](Lane c) {{ {body} }});"
    after: str = ""  # a cpu() kernel's last step
    write: str = "{y} = total;"
    declaration: str = ""
    parameters: str = ""
    more_results: str = ""


def _is_derived(spec):
    return spec.gradient in ("derived", "twice")


PIECES = {
    "none": Piece(lambda spec: True),
    "extremes": Piece(
        lambda spec: (
            spec.level in ("at", "lane", "team")
            and spec.mutated != "x"
            and spec.gradient != "twice"
        ),
        write="{y}.offer(total - 1, 0); {y}.offer(total, 2); {y}.offer(total + 1, -1);",
        declaration='op.output("winners", int64).auxiliary(){axes};',
        parameters=", Winners",
        more_results=", torch.full_like(x, 2, dtype=torch.int64)",
    ),
    "argmax": Piece(
        lambda spec: spec.level == "team",
        "w.argmax(-1, keepdim=True)",
        "total += float(found);",
        """const int64_t found = team.argmax(width, key);
        team.each(width, [&](Lane c) {{ {body} }});""",
    ),
    "top_k": Piece(
        lambda spec: spec.level == "team",
        "_rank(w)",
        "total += float(rank);",
        """team.largest(width, width, key, [&](int64_t rank, int64_t c) {{
            team.once([&] {{ {body} }});
        }});""",
    ),
    "scratch": Piece(
        lambda spec: spec.level == "team" and spec.shapes == "named" and not _is_derived(spec),
        "(w > 0).long().flip(-1)",
        "total += cast<float>(signs(width - 1 - c));",
        """team.each(width, [&](Lane c) {{ signs(c) = where(key(c) > 0, 1, 0); }});
        team.each(width, [&](Lane c) {{ {body} }});""",
        declaration='op.scratch("signs", "c");',
        parameters=", Scratch<int> signs",
    ),
    "sort": Piece(
        lambda spec: spec.level == "cpu" and spec.shapes == "named",
        "_rank(w)",
        _SORT,
        declaration='op.scratch("sorter", "c").scratch("keys", "c").scratch("order", "c");',
        parameters=", Sorter sorter, Scratch<double> keys, Scratch<int64_t> order",
    ),
    "counted": Piece(
        lambda spec: spec.level in ("team", "cpu") and spec.mutated != "x" and not spec.batch_axes,
        loops="""team.each(width, [&](Lane c) {{ {body} }});
        if (b == 0) team.once([&] {{ count() = x.size(0) - 1; }});""",
        after="count() = x.size(0) - 1;",
        declaration='op.counted_by("count").output("count", int64){no_axes};',
        parameters=", Out<int64_t> count",
        more_results=", torch.tensor(len(x) - 1)",
    ),
    "random": Piece(
        lambda spec: spec.level != "element",
        f"x.new_tensor({NOISE})[torch.arange(x.shape[-1])]",
        "total += Random(7).uniform({column});",
    ),
    "float8": Piece(lambda spec: spec.weight == "own_variable"),
}
