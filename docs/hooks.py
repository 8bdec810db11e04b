"""Lets the same Markdown serve a checkout and the site that MkDocs builds."""

import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_DOCS = Path(__file__).resolve().parent
_CONTRIBUTING, _CONTRIBUTING_PAGE = _DOCS.parent / "CONTRIBUTING.md", "contributing.md"
_RELATIVE_LINK = re.compile(r"\[([^\[\]]+)\]\(([\w./-]+)(#[\w-]+)?\)")
_LOG = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, _CONTRIBUTING_PAGE, abs_src_path=str(_CONTRIBUTING)))
    return files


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

    return _RELATIVE_LINK.sub(moved, markdown)
