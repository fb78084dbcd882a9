"""Writes a library of random formulas, each as a differentiable kernel and as PyTorch code.

Every one takes x [b, n], w [n], s [b], an optional bias [n] and an int64 index [b, n]. It gives
y [b, n] and z [b]. In C++ a term is at column `i` of row `b`, and in Python it is a whole tensor.
"""

import os
import random
import sys
from pathlib import Path
from typing import NamedTuple

from generated import write_library

FORMS = ("lane", "team", "row", "plain")
# To search further, set this, and run `make install` and test_composed.py.
SEED = int(os.environ.get("ONEOP_COMPOSED_SEED", "0"))
COUNT = 16

HELPER = """
// Its slopes are not those of its value, so a test can tell which were used.
template <class A, class B>
ONEOP_FN auto bent(const A& a, const B& b) { return with_slopes(round(a) + b, a, b, b, cos(a)); }
"""


class Term(NamedTuple):
    cpp: str
    python: str


def same(text):
    return Term(text, text)


FUNCTIONS = [
    *map(same, ("sin({0})", "cos({0})", "tanh({0})", "erf({0})", "sigmoid({0})", "softplus({0})")),
    *map(same, ("exp({0} / 4)", "exp2({0} / 4)", "expm1({0} / 4)", "abs({0})", "(-{0})")),
    *(same(f"{name}(abs({{0}}) + 0.5)") for name in ("log", "log2", "log1p", "sqrt", "rsqrt")),
    *map(same, ("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} / (abs({1}) + 1))")),
    *map(same, ("atan2({0}, {1})", "pow(abs({0}) + 0.5, tanh({1}))", "clamp({0}, -0.6, 0.7)")),
    *map(same, ("where({0} > 0.1, {1}, {2})", "({0} * detach({1}))", "({0} + floor({1}))")),
    Term("max({0}, {1} + 0.01)", "maximum({0}, {1} + 0.01)"),
    Term("min({0}, {1} - 0.01)", "minimum({0}, {1} - 0.01)"),
    Term("fma({0}, {1}, {2})", "({0} * {1} + {2})"),
]
# Loops over k. Each gives a value that differs between lanes, so it starts from x.
LOOPS = [
    Term("sum(3, [&](int64_t k) {{ return {k}; }})", "sum({k} for k in range(3))"),
    Term(
        "[&] {{ Var t = {0}; for (int k = 0; k < 3; ++k) if (k != 1) t -= {k}; return t; }}()",
        "({0} - sum({k} for k in (0, 2)))",
    ),
    Term(
        "scan(x, 3, X(i), [&](int64_t k, auto h) {{ return tanh(h * {0} + {k}); }})",
        "fold(lambda h, k: tanh(h * {0} + {k}), x)",
    ),
    Term(
        "scan(x, 3, State(X(i), 1), [&](int64_t k, auto h, auto c) {{"
        " return State(sin(h + c), c * sigmoid(h) + {k}); }})[1]",
        "fold(lambda h, k: (sin(h[0] + h[1]), h[1] * sigmoid(h[0]) + {k}), (x, 1))[1]",
    ),
]


class Formula:
    def __init__(self, number):
        self.name, self.form = f"op{number}", FORMS[number % len(FORMS)]
        self.twice = number // len(FORMS) % 2 == 0
        self.random = random.Random(f"{SEED} {number}")
        self.leaves = [Term("X(i)", "x"), Term("W(i)", "w"), Term("S", "s[:, None]")]
        self.leaves += [Term("X(INDEX(i))", "x.gather(1, index)")]
        if self.form != "row":
            self.leaves += [Term("bias.or_zero(i)", "(0 * w if bias is None else bias)")]
        self.reductions = []
        for n in range(2 * (self.form in ("team", "row"))):
            kind, term = self.random.choice(["sum", "sum", "max", "min"]), self.whole(1)
            self.reductions.append((kind, term))
            self.leaves += [Term(f"r{n}", f"r{n}")] * 2
        self.y, self.z = self.whole(2), self.whole(1)

    def __str__(self):
        return f"{self.name}-{self.form}"

    def whole(self, depth):
        """A term that has x in it, so that no two columns are equal."""
        return self.filled(same("({0} + {1})"), [self.term(depth), self.leaves[0]])

    @staticmethod
    def filled(pattern, terms, **named):
        return Term(
            *(
                text.format(*(t[side] for t in terms), **{k: t[side] for k, t in named.items()})
                for side, text in enumerate(pattern)
            )
        )

    def term(self, depth):
        draw = self.random.random()
        if depth == 0:
            return self.random.choice(self.leaves)
        if draw < 0.35:
            shifted = Term("X((i + k) % n)", "x.roll(-k, 1)")
            if self.form != "row" and self.random.random() < 0.5:
                shifted = Term("x.or_zero(b, i + k)", "pad(x, (0, k))[:, k:]")
            inner = self.filled(same("({0} * {1})"), [shifted, self.term(depth - 1)])
            return self.filled(self.random.choice(LOOPS), [self.term(0)], k=inner)
        pattern = same("bent({0}, {1})") if draw < 0.42 else self.random.choice(FUNCTIONS)
        return self.filled(pattern, [self.term(depth - 1) for _ in range(3)])

    def _kernel(self):
        loop, count, step = ("row", "", "auto") if self.form == "row" else ("team", "n, ", "Lane")

        def over(kind, body):
            return f"{loop}.{kind}({count}[&]({step} i) {{ {body}; }})"

        reductions = "".join(
            f"const auto r{n} = {over(kind, f'return {term.cpp}')};"
            for n, (kind, term) in enumerate(self.reductions)
        )
        if self.form == "row":
            return f"""template <class T> ONEOP_FN void row(const Row& row, RowIn<T> x, RowIn<T> w,
      PerRowIn<T> s, RowIn<int64_t> index, RowIn<T> bias, RowOut<T> y, PerRowOut<T> z) const {{
    using Var = Compute<T>;
    const int64_t n = row.size();
    const auto X = [&](auto i) {{ return x[i]; }};
    const auto W = [&](auto i) {{ return w[i]; }};
    const auto INDEX = [&](auto i) {{ return index[i]; }};
    const auto S = s.get();
    {reductions}
    {over("each", f"y[i] = {self.y.cpp}")};
    z.set({over("sum", f"return {self.z.cpp}")});"""
        position = {"lane": "int64_t b, Lane i", "team": "Team<Lane> team, int64_t b"}
        body = f"y(b, i) = {self.y.cpp}; z(b) += {self.z.cpp}"
        lanes = self.form != "plain"
        return f"""template <class T{", class Lane" * lanes}>
  ONEOP_FN void at({position.get(self.form, "int64_t b, int64_t i")}, In<T> x, In<T> w, In<T> s,
      In<int64_t> index, In<T> bias, Out<T> y, SumOut<T> z) const {{
    using Var = {"Varying<T, Lane>" if lanes else "Compute<T>"};
    const int64_t n = x.size(1);
    const auto X = [&](auto i) {{ return x(b, i); }};
    const auto W = [&](auto i) {{ return w(i); }};
    const auto INDEX = [&](auto i) {{ return index(b, i); }};
    const auto S = s(b);
    {reductions}
    {over("each", body) if self.form == "team" else body};"""

    def source(self):
        return f"""
struct {self.name} {{
  using Types = oneop::Types<double>;
  static void declare(Signature<{self.name}>& op) {{
    op.input("x").shape("b n").input("w").shape("n").input("s").shape("b");
    op.input("index", int64).shape("b n").input("bias").shape("n").optional();
    op.output("y").shape("b n").output("z").shape("b").batch("b");
    op{'.over("b")' * (self.form == "team")}.{"twice_" * self.twice}differentiable();
  }}
  {self._kernel()}
  }}
}};
ONEOP_REGISTER("{self.name}", {self.name});
"""

    def python(self):
        """The source of a function of that name."""
        names = {"sum": "sum", "max": "amax", "min": "amin"}
        reductions = "".join(
            f"    r{n} = {term.python}.{names[kind]}(1, keepdim=True)\n"
            for n, (kind, term) in enumerate(self.reductions)
        )
        return (
            f"def {self.name}(x, w, s, index, bias):\n{reductions}"
            f"    return {self.y.python}, {self.z.python}.sum(1)\n"
        )


FORMULAS = list(map(Formula, range(COUNT)))

if __name__ == "__main__":
    write_library(Path(sys.argv[1]), [formula.source() for formula in FORMULAS], head=HELPER)
