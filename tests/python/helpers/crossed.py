"""Writes a library of small operators in which each two features of a signature meet at least once.

To add a feature, give it a row in FEATURES, and its share of the C++ and of the reference below.
Every operator computes `coefficient * x * x * w + number + bias + state`. The coefficient is
its attribute's, and the number tells it from the others. It adds `x * w` to a state. A piece adds a
term of its own, or changes how the result is given.
"""

import itertools
import random
import sys
from pathlib import Path
from typing import NamedTuple

from crossed_pieces import PIECES, REFERENCE_HEAD
from generated import write_library


class Kind(NamedTuple):
    """An attribute, with the value that the tests pass and the coefficient that it stands for."""

    member: str
    in_cpp: str
    in_python: str
    value: object
    coefficient: float


KINDS = {
    "float": Kind("float a = 1", "a", "a", 0.75, 0.75),
    "int": Kind("int a = 1", "a", "a", -2, -2),
    "bool": Kind("bool a = false", "a ? 2 : 3", "2 if a else 3", True, 2),
    "extent": Kind("Extent a = 1", "a.value()", "a", 3, 3),
    "optional": Kind("std::optional<float> a", "a ? *a : 1", "1 if a is None else a", 1.5, 1.5),
    "ints": Kind("std::array<int, 2> a{1, 1}", "a[0] - a[1]", "a[0] - a[1]", [5, 3], 2),
    "floats": Kind("std::vector<float> a{1, 1}", "a[0] * a[1]", "a[0] * a[1]", [0.5, 2.5], 1.25),
    "string": Kind('std::string a = "a"', "a.size()", "len(a)", "xyz", 3),
    "choice": Kind("enum { one, two } a = one", "int(a) + 1", "1 + (a == 'two')", "two", 2),
}
FEATURES = {
    "level": ["element", "row", "at", "lane", "team", "cpu"],
    "weight": ["T", "own_variable", "int32"],  # the dtype of w
    "bias": ["none", "optional", "appended"],
    "mutated": ["none", "x", "state"],
    "attribute": list(KINDS),
    "attribute_place": ["first", "appended"],
    "batch_axes": ["", "b", "..._"],
    "shapes": ["rule", "named"],
    "gradient": ["derived", "twice", "written", "reference"],
    "piece": list(PIECES),
}
APART = {"attribute", "piece"}  # which have many values each, and no code in common

DERIVED = {"derived": "op.differentiable();", "twice": "op.twice_differentiable();"}
COORDINATES = ("lane", "team")  # the levels whose tensors have two axes


class Spec(NamedTuple):
    level: str
    weight: str
    bias: str
    mutated: str
    attribute: str
    attribute_place: str
    batch_axes: str
    shapes: str
    gradient: str
    piece: str
    number: int = 0

    @property
    def name(self):
        return f"op{self.number}"

    @property
    def inputs(self):
        return ["x", "w", *["state"] * (self.mutated == "state"), *["bias"] * (self.bias != "none")]

    def __str__(self):
        return "-".join([self.name, *self[:-1]])


def can_be_written(spec):
    if not PIECES[spec.piece].fits(spec):
        return False
    if spec.level == "element":
        is_fit = spec.bias == "none" and spec.mutated != "state"
        return is_fit and (spec.gradient != "twice" or spec.mutated == "none")
    if spec.level in COORDINATES and spec.batch_axes == "..._":
        return False
    is_fit = spec.level != "row" or (spec.mutated != "x" and spec.weight != "own_variable")
    is_derivable = spec.level != "cpu" and spec.mutated == "none"
    return is_fit and (is_derivable or spec.gradient not in DERIVED)


def _choose(seed):
    """Greedily, until no pair of features is left that could meet and has not."""
    generator = random.Random(seed)
    every = itertools.starmap(Spec, itertools.product(*(FEATURES | {"attribute": [""]}).values()))
    # Any attribute suits any operator, so each of the many candidates draws one.
    candidates = [
        spec._replace(attribute=generator.choice(FEATURES["attribute"]))
        for spec in filter(can_be_written, every)
    ]

    def pairs(spec):
        both = itertools.combinations(zip(FEATURES, spec, strict=False), 2)
        return {(a, b) for a, b in both if {a[0], b[0]} != APART}

    # So that rare pieces are drawn as often as the others.
    piles = [[spec for spec in candidates if spec.piece == piece] for piece in PIECES]
    left, chosen = set().union(*map(pairs, candidates)), []
    while left:
        drawn = [spec for pile in piles for spec in generator.sample(pile, 25)]
        best = max(drawn, key=lambda spec: len(pairs(spec) & left))
        if pairs(best) & left:
            left -= pairs(best)
            chosen.append(best._replace(number=len(chosen)))
    return chosen


SPECS = _choose(seed=0)


def _weight_dtype(spec):
    own = "Types<Float8E4M3>" if spec.piece == "float8" else "Floating"
    return {"T": "", "own_variable": f', oneop::{own}::named("W")', "int32": ", int32"}[spec.weight]


def _attribute(spec, struct):
    choices = ', {"one", "two"}' * (spec.attribute == "choice")
    call = f'op.{"choice" if choices else "attribute"}("a", &{struct}::a{choices})'
    return call + ".appended()" * (spec.attribute_place == "appended") + ";"


def _declaration(spec):
    axes = f'.batch_axes("{spec.batch_axes}")' * bool(spec.batch_axes)
    whole = ""
    if spec.shapes == "named":
        is_fixed = spec.level in COORDINATES or spec.batch_axes == "b"
        axes = '.shape("b c")' if is_fixed else '.shape("... c")'
        whole = '.over("b")' * (spec.level == "team")
        whole += f'.batch("{spec.batch_axes.rstrip("_")}")' * bool(spec.batch_axes)
    modifiers = {spec.mutated: ".mutated()", "bias": ".optional()"}
    modifiers["bias"] += ".appended()" * (spec.bias == "appended")
    lines = [
        f'op.input("{name}"{_weight_dtype(spec) * (name == "w")}){modifiers.get(name, "")}{axes};'
        for name in spec.inputs
    ]
    lines += [f'op.output("y"){axes};'] * (spec.mutated != "x")
    lines += [
        PIECES[spec.piece].declaration.format(
            axes=axes, no_axes='.shape("")' * (spec.shapes == "named")
        )
    ]
    lines += [f"op{whole};"] * bool(whole)
    lines += [_attribute(spec, spec.name), DERIVED.get(spec.gradient, "")]
    return "\n".join(lines)


def _shape_rule(spec):
    if spec.shapes == "named":
        return ""
    has_y = spec.mutated != "x"
    parameters = [f"{'const ' * (name != spec.mutated)}Shape& {name}" for name in spec.inputs]
    checks = "".join(
        f'if ({name}.present()) {name}.require_like(x, "the shape of x");'
        for name in spec.inputs[1:]
    )
    outputs = {"y": "x"} if has_y else {}
    outputs |= {"extremes": {"winners": "x"}, "counted": {"count": "{}"}}.get(spec.piece, {})
    parameters += [f"Shape& {name}" for name in outputs]
    results = "".join(f"{name} = {shape};" for name, shape in outputs.items())
    rule = f'x.require(x.rank() > 0, "an axis"); {checks} {results}'
    return f"void shapes({', '.join(parameters)}) const {{ {rule} }}"


def _kernel(spec):
    formula = f"C(coefficient()) * {{x}} * {{x}} * {{w}} + C({spec.number})"
    if spec.level == "element":
        body = formula.format(x="x", w="w")
        return f"template <class T, class C = T> T element(T x, T w) const {{ return {body}; }}"
    is_row = spec.level == "row"
    tensors = [*spec.inputs, *["y"] * (spec.mutated != "x")]
    types = {name: "Out<T>" if name in ("y", spec.mutated) else "In<T>" for name in tensors}
    types["w"] = {"T": "In<T>", "own_variable": "Tracked<Tensor, T>", "int32": "In<int32_t>"}[
        spec.weight
    ]
    index, value = ("b, c", "Varying<T, Lane>") if spec.level in COORDINATES else ("i", "C")
    piece, value = PIECES[spec.piece], "C" if spec.piece == "top_k" else value
    types["y"] = "MaxOut<T>" if spec.piece == "extremes" else "Out<T>"
    column = "c" if spec.level in COORDINATES else "int64_t(i)" if is_row else "i[-1]"
    element = {name: f"{name}[i]" if is_row else f"{name}({index})" for name in tensors}
    read = {name: f"{value}({element[name]})" for name in tensors}
    if spec.weight == "own_variable":
        read["w"] = f"w.template get<C>({index})"
    body = f"{value} total = {formula.format(**read)};"
    body += piece.term.format(column=column, w_at_j=read["w"].replace("(i)", "(j)"))
    if spec.bias != "none":
        body += f"if (bias.present()) total += {read['bias']};"
    if spec.mutated == "state":
        body += "total += {state}; {0} = {state} + {x} * {w};".format(element["state"], **read)
    body += piece.write.format(y=element[tensors[-1] if spec.mutated != "x" else "x"])
    parameters = ", ".join(f"{'Row' * is_row}{types[name]} {name}" for name in tensors)
    parameters += piece.parameters
    key = f"[&](Lane c) {{ return {read['w'].replace('C(', 'Varying<T, Lane>(')}; }}"
    function = {
        "row": f"row(const Row& row, {parameters}) const {{ row.each([&](auto i) {{ {body} }}); }}",
        "at": f"at(const Index& i, {parameters}) const {{ {body} }}",
        "lane": f"at(int64_t b, Lane c, {parameters}) const {{ {body} }}",
        "team": f"""at(Team<Lane> team, int64_t b, {parameters}) const {{
            const int64_t width = x.size(1);
            const auto key = {key};
            {piece.loops.format(body=body)}
        }}""",
        "cpu": f"""cpu(const Context& context, {parameters}) const {{
            for (int64_t n = 0; n < x.count(); ++n) {{ const Index i = x.index(n, x.rank); {body} }}
            {piece.after}
        }}""",
    }
    lane = "class Lane, " * (spec.level in COORDINATES)
    inner = "static constexpr int kInnerRank = 1;" * (
        spec.level == "team" and spec.shapes == "rule"
    )
    return f"{inner} template <class T, {lane}class C = Compute<T>> void {function[spec.level]}"


def _backward(spec):
    upstream = "grad_new_x" if spec.mutated == "x" else "grad_y"
    inputs = [upstream, *["grad_new_state"] * (spec.mutated == "state"), "x", "w"]
    slopes = {
        "x": "g * 2 * C(coefficient()) * u * v + s * v",
        "w": "g * C(coefficient()) * u * u + s * u",
        "state": "g + s",
        "bias": "g",
    }
    targets = [name for name in spec.inputs if name != "w" or spec.weight != "int32"]
    dtype = {"w": _weight_dtype(spec)}
    tensors = [*inputs, *(f"grad_{name}" for name in targets)]
    writes = (f"if (grad_{n}.present()) grad_{n}.set(C({slopes[n]}), i);" for n in targets)
    later = "grad_new_state.get<C>(i)" if spec.mutated == "state" else "0"
    return f"""
struct {spec.name}_backward {{
  using Types = oneop::Types<Half, float, double>;
  {_members(spec)}
  static void declare(Signature<{spec.name}_backward>& op) {{
    op.backward_of("{spec.name}");
    {" ".join(f'op.input("{name}"{dtype.get(name, "")});' for name in inputs[:-1])}
    op.indexes().input("w"{dtype["w"]});
    {" ".join(f'op.output("grad_{name}"{dtype.get(name, "")});' for name in targets)}
    {_attribute(spec, f"{spec.name}_backward")}
  }}
  void at(const Index& i, {", ".join(f"Tensor {name}" for name in tensors)}) const {{
    using C = double;
    const C g = {upstream}.get<C>(i), s = {later}, u = x.get<C>(i), v = w.get<C>(i);
    {" ".join(writes)}
  }}
}};
ONEOP_REGISTER("{spec.name}_backward", {spec.name}_backward);
"""


def _members(spec):
    kind = KINDS[spec.attribute]
    return f"{kind.member};\n  float coefficient() const {{ return float({kind.in_cpp}); }}"


def source(spec):
    return f"""
struct {spec.name} {{  // {spec}
  using Types = oneop::Types<Half, float, double>;
  {_members(spec)}
  static void declare(Signature<{spec.name}>& op) {{ {_declaration(spec)} }}
  {_shape_rule(spec)}
  {_kernel(spec)}
}};
ONEOP_REGISTER("{spec.name}", {spec.name});
{_backward(spec) if spec.gradient == "written" else ""}"""


def reference(spec):
    state, piece = spec.mutated == "state", PIECES[spec.piece]
    return f"""
def {spec.name}(x, w, {"state, " * state}bias=None, *, a):
    w = w.to(x.dtype)
    y = ({KINDS[spec.attribute].in_python}) * x * x * w + {spec.number}
    y = y + ({piece.in_python})
    y = y if bias is None else y + bias
    return {"y + state" if state else "y"}{piece.more_results}{", state + x * w" * state}
"""


if __name__ == "__main__":
    files = {"reference.py": REFERENCE_HEAD + "".join(map(reference, SPECS))}
    write_library(
        Path(sys.argv[1]), list(map(source, SPECS)), files, "#include <oneop/sorting.h>\n"
    )
