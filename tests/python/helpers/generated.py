"""Writes the folder of a library whose operators a test generates."""

HEAD = "#include <oneop/oneop.h>\nusing namespace oneop;\n"


def write_library(folder, operators, others=None, head=""):
    """Leaves alone a file that is right already, so that nothing rebuilds for its sake."""
    files = {f"part_{n}.cc": HEAD + head + "".join(operators[n::2]) for n in range(2)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files | (others or {})).items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            (folder / name).write_text(text)
