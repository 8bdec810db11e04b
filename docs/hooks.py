"""Lets the same Markdown serve a checkout and the site that MkDocs builds."""

import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from notebooks import TUTORIALS, notebook

_DOCS = Path(__file__).resolve().parent
_CONTRIBUTING, _CONTRIBUTING_PAGE = _DOCS.parent / "CONTRIBUTING.md", "contributing.md"
_RELATIVE_LINK = re.compile(r"\[([^\[\]]+)\]\(([\w./-]+)(#[\w-]+)?\)")
_LOG = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, _CONTRIBUTING_PAGE, abs_src_path=str(_CONTRIBUTING)))
    for page in TUTORIALS.glob("*.md"):
        content = notebook(page, _from_a_tutorial)
        files.append(File.generated(config, f"tutorials/{page.stem}.ipynb", content=content))
    return files


def _from_a_tutorial(target: Path) -> str:
    shown = target.with_suffix(".html") if target.suffix == ".md" else target
    return Path(os.path.relpath(shown, TUTORIALS)).as_posix()


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """The site holds no source files, so a link to one is checked and becomes its path."""
    written_in = Path(page.file.abs_src_path or "").parent
    shown_in = (_DOCS / page.file.src_uri).parent

    def moved(link: re.Match[str]) -> str:
        text, target = link[1], (written_in / link[2]).resolve()
        if target == _CONTRIBUTING:
            target = _DOCS / _CONTRIBUTING_PAGE
        if target.is_relative_to(_DOCS):
            return f"[{text}]({Path(os.path.relpath(target, shown_in)).as_posix()}{link[3] or ''})"
        if not target.exists():
            _LOG.warning("%s links to %s, which does not exist.", page.file.src_uri, link[2])
        path = Path(os.path.relpath(target, _DOCS.parent)).as_posix()
        return text.replace(f"`{target.name}`", f"`{path}`")

    markdown = _RELATIVE_LINK.sub(moved, markdown)
    if written_in == TUTORIALS:
        download = f'<a href="{page.file.name}.ipynb" download>Download this page as a notebook</a>'
        return markdown.replace("\n", f"\n\n{download}\n", 1)
    return markdown
