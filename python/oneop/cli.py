"""The `oneop` command. Each subcommand imports only what it needs, to start quickly."""

import argparse
import importlib.metadata
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oneop import _hosts, _library
from oneop._core import registry, signatures, system
from oneop._core.files import PACKAGE, LibraryFile
from oneop._core.platforms import PLATFORMS
from oneop._errors import OneopError

_EXTRAS = {
    "torch": "torch",
    "onnx": "onnx",
    "onnxscript": "onnx",
    "onnxruntime": "onnxruntime",
    "netron": "view",
    "rattler": "compiler",
}


def _locate(path: Path | None, cuda: bool) -> Path:
    """The library file for an argument that may be a file, a source folder or absent."""
    if path is None:
        return Path(registry.library_path())
    if not path.is_dir():
        return path.resolve()
    from oneop._build import build
    from oneop._core import toolchain
    from oneop._core.project import Project

    return build.build(Project.read(path), toolchain.Toolchain.find(cuda))


def _new(args: argparse.Namespace) -> int:
    from oneop._build import new

    for path in new.create(args.name):
        print(path)
    return 0


def _build(args: argparse.Namespace) -> int:
    from oneop._build import output, wheel
    from oneop._core.project import Project

    source = Project.read(args.folder)
    if args.editable and (args.wheel is None or args.manylinux or args.platform):
        raise OneopError("--editable needs --wheel, and neither --manylinux nor --platform")
    if args.sdist is not None:
        print(wheel.pack_source(source, args.sdist))
        return 0
    given = {host.name: getattr(args, host.name) for host in _hosts.every() if host.needs_sdk}
    sdks = {name: str(folder.absolute()) for name, folder in given.items() if folder is not None}
    options = output.Options(not args.no_cuda, args.debug, args.manylinux, sdks, args.platform)
    if args.wheel is not None:
        print(output.write_wheel(source, options, args.wheel, args.editable, args.force))
    elif args.out is not None or args.platform is not None:
        print(output.write_copy(source, options, args.folder, args.out, args.force))
    else:
        print(output.write(source, options, args.folder, args.force))
    return 0


def _locate_to_run(args: argparse.Namespace) -> Path:
    """The library whose operators a command will run. --no-cuda also hides the GPUs."""
    if args.no_cuda:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return _locate(args.folder, not args.no_cuda)


def _check(args: argparse.Namespace) -> int:
    from oneop._build import build, output
    from oneop._check import report, table
    from oneop._core.project import Project
    from oneop._core.toolchain import Toolchain

    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    has_source = args.folder is None or args.folder.is_dir()
    source = Project.read(args.folder) if has_source else None
    sanitizer = Toolchain.find(cuda=False, variant="sanitize") if args.sanitize else None
    if sanitizer is None:
        library = _locate_to_run(args)
    elif source is not None:
        print("Building with the sanitizers.", file=sys.stderr)
        library = build.build(source, sanitizer)
    else:
        raise OneopError(f"{args.folder}: --sanitize needs the source folder")
    if source is not None and args.folder is not None:
        output.refresh(source, args.folder, output.Options(not args.no_cuda))
    request = report.Request(library, args.folder, source, args.quick, args.only, sanitizer)
    name, cells = report.run(request)
    if args.json:
        print(table.as_json(name, cells))
    else:
        table.show(cells)
    return int(any(cell.status == "failed" for cell in cells))


def _bench(args: argparse.Namespace) -> int:
    library = _library.load(_locate_to_run(args))
    from oneop._check import bench
    from oneop._core.project import Project

    has_source = args.folder is not None and args.folder.is_dir()
    bench.run(library, Project.read(args.folder) if has_source else None, args.quick, args.only)
    return 0


def _installed(*distributions: str) -> str:
    for name in distributions:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return "not found"


def _info(args: argparse.Namespace) -> int:
    if args.cmake:
        print(PACKAGE / "cmake")
        return 0
    file = LibraryFile(_locate(args.library, not args.no_cuda))
    devices = sorted({device.upper() for op in file.operators.values() for device in op.devices})
    hosts = [host.title for host in _hosts.every() if hasattr(file.handle, host.entry_point or "?")]
    facts = {
        "library": f"{file.name}, version {file.version}, built with oneop {file.toolkit_version}",
        "file": file.path,
        "kernels": " and ".join(devices) + " only" * (len(devices) == 1) or "none",
        "instruction set": file.instruction_set,
        "hosts": ", ".join(hosts),
        **{
            host.title: _installed(*host.distributions)
            for host in _hosts.every()
            if host.distributions
        },
    }
    for name, value in facts.items():
        print(f"{name:16} {value}")
    for operator in file.forward_operators:
        backward = file.backward_of(operator)
        header = signatures.header(operator, signatures.TORCH)
        print(f"\n{header.removeprefix('def ').removesuffix(':')}")
        kernels, gradients = (", ".join(op.devices if op else ()) for op in (operator, backward))
        print(f"    ONNX type {operator.onnx_type}; kernels: {kernels or 'none'}; ", end="")
        print(f"backward kernels: {gradients or 'none'}")
    return 0


def _verify(args: argparse.Namespace) -> int:
    from oneop.onnx import verify

    for library in args.library:
        _library.load(library)
    report = verify(args.model, args.target)
    for need in report.needs:
        print(f"needs {need}")
    for finding in report.findings:
        print(finding)
    if report.passed:
        print(f"nothing found that {args.target} is known to refuse or misread")
        if report.command:
            print(report.command)
    return int(not report.passed)


def _view(args: argparse.Namespace) -> int:
    from oneop._hosts.common import graph as graphs

    graphs.read(args.model)
    import netron

    _, port = netron.start(
        str(args.model), address=("127.0.0.1", args.port), browse=not args.no_browser
    )
    print(f"http://127.0.0.1:{port} (Ctrl-C stops it)", flush=True)
    netron.wait()
    return 0


def _project(args: argparse.Namespace) -> int:
    from oneop._core.project import Project

    source = Project.read(args.folder)
    file = LibraryFile(_locate(args.folder, cuda=False))
    args.host.part("project").generate(source, file, args.out)
    print(args.out / "README.md")
    return 0


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as problem:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {problem}") from None


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="oneop", description="Write an operator once, and load it in every runtime."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        run: Callable[[argparse.Namespace], int], summary: str, folder: str = "", name: str = ""
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name or run.__name__.lstrip("_"), help=summary, description=summary
        )
        command.set_defaults(run=run)
        if folder:
            command.add_argument(
                "folder",
                nargs="?",
                type=Path,
                metavar="DIR",
                help=f"{folder} (default: the built-in operators)",
            )
        return command

    add(_new, "make a folder with a working operator").add_argument(
        "name", type=Path, metavar="NAME", help="the new folder, whose name the library takes"
    )

    build = add(_build, "build the library", "a source folder")
    for host in _hosts.every():
        if host.needs_sdk:
            summary = f"add the {host.title} host, with the headers here"
            build.add_argument(f"--{host.name}", type=Path, metavar="DIR", help=summary)
    build.add_argument("--debug", action="store_true", help="for gdb: symbols, and no optimisation")
    build.add_argument("--force", action="store_true", help="build everything again")
    portable = build.add_mutually_exclusive_group()
    portable.add_argument(
        "--platform", choices=list(PLATFORMS), help="for any machine of this kind"
    )
    portable.add_argument(
        "--manylinux", action="store_true", help="with GCC, for any Linux with glibc 2.28 or later"
    )
    result = build.add_mutually_exclusive_group()
    result.add_argument("--out", metavar="FILE", help="default: in DIR/build")
    result.add_argument(
        "--wheel", type=Path, metavar="FOLDER", help="write a Python wheel here instead"
    )
    build.add_argument("--editable", action="store_true", help="that wheel loads DIR itself")
    build.add_argument(
        "--sdist", type=Path, metavar="FOLDER", help="write a source distribution here instead"
    )
    check = add(
        _check,
        "check every operator against its reference, in every runtime",
        "a source folder or a library",
    )
    only: dict[str, Any] = {"action": "append", "default": [], "type": _pattern, "metavar": "REGEX"}
    check.add_argument(
        "--only", help="the operators or columns that match; give it twice for both", **only
    )
    check.add_argument("--quick", action="store_true", help="fewer exports, and no Inductor")
    check.add_argument("--json", action="store_true", help="print JSON instead of a table")
    check.add_argument(
        "--sanitize",
        action="store_true",
        help="run the CPU kernels under AddressSanitizer and UBSan",
    )
    bench = add(_bench, "time every operator beside its reference", "a source folder or a library")
    bench.add_argument("--only", help="the operators that match", **only)
    bench.add_argument("--quick", action="store_true", help="leave out torch.compile")
    info = add(_info, "list a library's operators, and the runtimes found")
    info.add_argument(
        "library",
        nargs="?",
        type=Path,
        metavar="LIBRARY",
        help="a library or a source folder (default: the built-in operators)",
    )
    info.add_argument(
        "--cmake", action="store_true", help="print only the folder for find_package(oneop)"
    )
    for command in (build, check, bench, info):
        default = bool(os.environ.get("ONEOP_NO_CUDA"))
        command.add_argument(
            "--no-cuda", action="store_true", default=default, help="leave out CUDA"
        )

    verify = add(_verify, "say what an ONNX file needs, and what a vendor would refuse or misread")
    verify.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file")
    verify.add_argument(
        "--target",
        choices=list(_hosts.targets()),
        default="onnxruntime",
        help="default: onnxruntime",
    )
    verify.add_argument(
        "--library", action="append", default=[], type=Path, help="check this library's nodes too"
    )

    view = add(_view, "show an ONNX file in Netron, served on loopback")
    view.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file")
    view.add_argument("--port", type=int, default=0, help="default: any free one")
    view.add_argument("--no-browser", action="store_true", help="only print the address")

    for host in _hosts.every():
        if host.project is not None:
            project = add(_project, host.project, "a source folder", host.name)
            project.set_defaults(host=host)
            project.add_argument(
                "--out",
                type=Path,
                default=Path(host.name),
                metavar="FOLDER",
                help=f"default: {host.name}",
            )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(arguments)
    system.write_any_text()
    try:
        return args.run(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as problem:
        if problem.name not in _EXTRAS:
            raise
        message = (
            f"this needs {problem.name}: install oneop with its [{_EXTRAS[problem.name]}] extra"
        )
    except OSError as problem:
        message = f"{problem.filename}: {problem.strerror}" if problem.filename else str(problem)
    except OneopError as problem:
        message = str(problem)
    print(f"oneop: {message}", file=sys.stderr)
    return 1
