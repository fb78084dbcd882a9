"""Boils a compiler's output down to what the author should fix, and what was linked."""

import re

# Each pattern has the words of GCC, nvcc and Clang. The last leaves out many a namespace.
_HINTS = {
    r"(?:no match|no operator|inconsistent types|cannot convert|no instance|is ambiguous)"
    r"(?s:.*)\bSeed<": (
        "A differentiable() kernel cannot read an output. Keep the value in an auto."
    ),
    r"\b(?:Variable|TrackedAny)<.* has no member (?:named )?.data|"
    r"no member named .data. in .*\b(?:Variable|TrackedAny)<": (
        "A pointer would lose the gradient. Read it as x(...), or with or_zero()."
    ),
    r"(?:no matching function|instance of overloaded|call of overloaded|operands to|"
    r"inconsistent (?:types|deduction)|deduced as|incompatible operand)"
    r"(?s:.*)\b(?:Traced|Variable|Tangent)<": (
        "This value depends on an input, and its type says how. Call oneop::exp, not std::exp, "
        "choose with oneop::where, and let a helper take it as a template parameter and return "
        "it in one place."
    ),
    r"(?:no matching function|no instance of overloaded|no matching conversion|"
    r"cannot convert|invalid \w*.?cast|no suitable conversion)"
    r"(?s:.*)\bDual<": (
        "In a differentiable() formula, keep every value that depends on an input as a T, and "
        "call oneop::sqrt, not std::sqrt."
    ),
    r"(?:no match for .operator=|no operator \"=\" matches|inconsistent types|"
    r"no viable overloaded .=)"
    r"(?s:.*)\b(?:Pack|Ramp|Mask|Place)<": (
        "These two have different types. Declare the variable, or the lambda's result, as "
        "oneop::Varying<T, Lane>."
    ),
    r"(?:no matching function|instance of overloaded|call of overloaded|"
    r"operands to \?:)(?s:.*)\b(?:Pack|Ramp|Mask|Place)<": (
        "This value differs between lanes. Call oneop::exp, not std::exp, choose with "
        "oneop::where, and let a helper take it as a template parameter."
    ),
    r"(?:invalid cast|cannot convert|no suitable conversion).*\bExtent\b": (
        "In a kernel, read an Extent with value(). oneop::min and oneop::max of two different "
        "integer types give one: write oneop::max<int64_t>(a, b)."
    ),
    r"call to '(?:exp|log|sqrt|sin|cos|tanh|pow|erf|abs|fabs|floor|ceil)\w*' is ambiguous": (
        "Call oneop::exp, not std::exp, and likewise for the other functions."
    ),
    r"calling a __host__ function": "Mark element(), at() and all that they call with ONEOP_FN.",
    r"undefined (?:reference to|symbol)": (
        "Define it in a source of this folder, or add its library to link_flags in pyproject.toml."
    ),
    r"No such file or directory|file not found": (
        "Add its folder to compile_flags in pyproject.toml, as -I/path."
    ),
    r"declare.* is not a member of|has no member \"declare\"": (
        "Add `static void declare(oneop::Signature<YourOperator>& op)`."
    ),
    r"cannot call member function .*declare|nonstatic member reference": "Make declare() static.",
    r"is private within|is inaccessible": (
        "Write the operator as a struct, so that its members are public."
    ),
    r"expected constructor, destructor|oneop.{1,3} has not been declared": (
        "Add #include <oneop/oneop.h>."
    ),
}
_QUOTED = r"\s*\d*\s\||>>> referenced by"  # a line of source, or where a symbol is needed


def summarize(output: str) -> str:
    """The first error, since the rest mostly follow from it."""
    if refusal := re.search(r"^CMake Error.*\n +oneop:\s((?:.+\n)+)", output, re.MULTILINE):
        return " ".join(refusal[1].split())
    # Ninja repeats the command that failed, whose flags may hold the word "error".
    output = re.sub(r"^FAILED: .*\n.*\n", "", output, flags=re.MULTILINE)
    own = re.search(r'static assertion failed.*?oneop: (.*?)"?$', output, re.MULTILINE)
    plain = re.search(r"^project/[^\n ]+ (?:fatal )?error\b", output, re.MULTILINE)
    places = re.findall(r"^project/[^:(\n]+[:(]\d+\)?(?!.*warning)", output, re.MULTILINE)
    places += re.findall(r"at line \d+ of (project/.+)", output)
    if own is not None and (plain is None or plain.end() > own.start()):
        return f"{places[0]}: {own[1]}" if places else own[1]
    lines = output.splitlines()
    first = next(
        (
            i
            for i, line in enumerate(lines)
            if re.search(r"(?i)error\b|undefined reference|cannot find", line)
        ),
        None,
    )
    if first is None:
        return "\n".join(lines[-5:])
    quoted = [line for line in lines[first + 1 : first + 3] if re.match(_QUOTED, line)]
    error = "\n".join(lines[first : first + 2])  # nvcc gives the types on the next line
    # Clang gives them where it explains its first candidate.
    error += "".join([line for line in lines[first:] if " note: candidate " in line][:1])
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, error)]
    if hints and places and "/include/oneop/" in lines[first].partition("error")[0]:
        return f"{places[0]}: {hints[0]}"
    return "\n".join([lines[first][:400], *quoted, *hints[:1]])


def warnings(output: str) -> str:
    """Those in the author's own files, once each, with the lines that they quote."""
    pattern = r"^project/[^\n]*?\bwarning\b.*(?:\n *\d* \|.*)*"
    return "\n".join(dict.fromkeys(re.findall(pattern, output, re.MULTILINE)))


def linked_files(output: str) -> list[str]:
    """The libraries and objects that the linker's --trace names, as GNU's and LLVM's spell them."""
    pattern = r"^(?:-l\S+ )?\(?([^\n:()\[]+\.(?:a|o|so[.\d]*))(?:$|[()])"
    return list(dict.fromkeys(re.findall(pattern, output, re.MULTILINE)))
