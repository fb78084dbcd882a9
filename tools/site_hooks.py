"""MkDocs hooks. The site mirrors the repository, so that the pages' own links serve in both.

A source file that a page links to becomes a page too, which holds its listing.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**/*.md", "ops/*/README.md")
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=\))")  # relative, and with no anchor
LANGUAGES = {".cc": "cpp", ".h": "cpp", ".cu": "cuda", ".py": "python", ".cmake": "cmake"}


def linked_source(page: str, target: str) -> str | None:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(page), target))
    return path if (ROOT / path).is_file() and not path.endswith((".md", ".png")) else None


def on_files(files: Files, config: Any) -> Files:
    site = Files([file for file in files if file.src_dir != config.docs_dir])  # the theme's
    sources: set[str | None] = set()
    for path in (path for pattern in (*PAGES, "docs/images/*") for path in ROOT.glob(pattern)):
        name = path.relative_to(ROOT).as_posix()
        site.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
        if path.suffix == ".md":
            sources |= {linked_source(name, target) for target in LINK.findall(path.read_text())}
    for name in sorted(filter(None, sources)):
        language = LANGUAGES.get(Path(name).suffix, "text")
        listing = f"# {name}\n\n````{language}\n{(ROOT / name).read_text()}````\n"
        content = f"---\nsearch: {{exclude: true}}\n---\n{listing}"
        site.append(
            File.generated(
                config, f"{name}.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV
            )
        )
    return site


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    def to_listing(link: re.Match[str]) -> str:
        return f"{link[0]}.md" if linked_source(page.file.src_uri, link[0]) else link[0]

    return LINK.sub(to_listing, markdown)
