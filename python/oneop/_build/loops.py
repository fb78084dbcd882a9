"""Finds the kernels whose loops did not vectorise, and why, in GCC's record of its decisions."""

import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneop._build import build
from oneop._core.files import PACKAGE
from oneop._core.project import Project
from oneop._core.toolchain import NeedsGccError, Toolchain

_MARK = "oneop bench watches this loop"
_LOOP_LINES = 10  # the most that such a loop has
_HARMLESS = re.compile(
    r"(sqrt|fabs|floor|ceil|trunc|rint|nearbyint|fma|copysign)f?|mem\w+|constant_p|fused_target"
)
_OF_DOUBLES = re.compile(r"dense_loop<double|(View|RowIn)<(const )?double")
_OURS = "exp exp2 expm1 log log2 log1p sin cos tanh erf pow atan2"

Place = tuple[str, int]


@dataclass(frozen=True)
class _Remark:
    words: str
    function: str  # into which all has been inlined
    places: tuple[Place, ...]  # its own, then each call site on the way out

    @classmethod
    def read(cls, raw: dict[str, Any]) -> "_Remark":
        chain = raw.get("inlining_chain") or [{"fndecl": ""}]
        spots = filter(None, [raw.get("location"), *(link.get("site") for link in chain)])
        parts = (
            part if isinstance(part, str) else part.get("symtab_node", "")
            for part in raw["message"]
        )
        places = tuple((spot["file"], spot["line"]) for spot in spots)
        return cls("".join(parts).strip(), chain[-1]["fndecl"], places)

    @property
    def author(self) -> str | None:
        own = (
            f"{found[1]}:{line}"
            for file, line in self.places
            if (found := re.search(r"(?:^|/)project/(.*)", file))
        )
        return next(own, None)

    def lies_in(self, loop: "_Remark") -> bool:
        (file, line), *callers = loop.places
        if self.function != loop.function or len(self.places) <= len(callers):
            return False
        (own_file, own_line), *own_callers = self.places[-len(loop.places) :]
        return own_callers == callers and own_file == file and 0 <= own_line - line < _LOOP_LINES


def _watched() -> set[Place]:
    return {
        (header.name, number)
        for header in (PACKAGE / "include" / "oneop").rglob("*.h")
        for number, line in enumerate(header.read_text("utf-8").splitlines(), 1)
        if _MARK in line
    }


def _blame(inside: list[_Remark]) -> Iterator[str]:
    for remark in inside:
        call = re.search(r"not inlinable: .* -> .*?(?:__builtin_)?(\w+)\(", remark.words)
        if call is None or _HARMLESS.fullmatch(call[1]):
            if "couldn't vectorize loop" in remark.words:
                yield f"{remark.author}: it has a loop of its own, of a length that varies"
        elif call[1] in ("load_rare", "store_rare"):
            yield f"{remark.author}: Tensor's get and set choose a dtype each time. Take an In<T>"
        elif call[1] in _OURS.split():
            yield f"{remark.author}: it calls {call[1]} on a double. Write constants as T(0.5)"
        elif call[1][:-1] in _OURS.split():
            yield f"{remark.author}: it calls the C library's {call[1]}. Use oneop::{call[1][:-1]}"
        else:
            yield f"{remark.author}: it calls {call[1]}, which has no vector form"


def _findings(remarks: list[_Remark]) -> Iterator[str]:
    watched = _watched()
    loops = [r for r in remarks if (Path(r.places[0][0]).name, r.places[0][1]) in watched]

    def kernel(loop: _Remark) -> tuple[str, tuple[Place, ...]]:
        """An `at` kernel has a loop for each rank, and is written for some."""
        return re.sub(r"run_dense<.*?>", "", loop.function), loop.places

    vectorised = {kernel(loop) for loop in loops if loop.words.startswith("loop vectorized")}
    for loop in loops:
        if "couldn't vectorize loop" in loop.words and kernel(loop) not in vectorised:
            inside = [remark for remark in remarks if remark.author and remark.lies_in(loop)]
            place = next((r.author for r in (*inside, loop) if r.author), None)
            place = place or re.sub(r".*?Per[A-Z]\w+<([\w:]+).*", r"\1", loop.function)
            yield from list(_blame(inside)) or [
                f"{place}: something here has no vector form, such as a switch"
            ]


def unvectorised(project: Project) -> list[str]:
    """A line for each culprit. Doubles are left out, since their functions never vectorise."""
    toolchain = Toolchain.find(cuda=False, variant="explain")
    build.build(project, toolchain)
    found: list[str] = []
    records = sorted(build.entry_of(project, toolchain).rglob("unit_*.opt-record.json.gz"))
    if not records:
        raise NeedsGccError(f"{toolchain.cxx[0]} wrote no such report")
    for path in records:
        with gzip.open(path, "rt", errors="replace") as file:
            every = (_Remark.read(raw) for raw in json.load(file)[2] if "message" in raw)
        found += _findings(
            [
                remark
                for remark in every
                if remark.places and not _OF_DOUBLES.search(remark.function)
            ]
        )
    return list(dict.fromkeys(found))
