"""The options that several commands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer
from typer.core import TyperArgument, TyperCommand

from tenfold.cli.headings import Names
from tenfold.cli.passphrases import VARIABLE
from tenfold.cli.readers.settings import Reading

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Key = Annotated[Path, typer.Argument(help="The secret key, from `tenfold keygen`.")]
Inputs = Annotated[
    list[Path] | None,
    typer.Argument(help="A CSV, Excel, Parquet, text, .npy or .npz file, - for a pipe, or images."),
]
Texts = Annotated[
    list[str] | None,
    typer.Option("--text", help="In place of a file, for a model with a tokenizer. Repeatable."),
]
PassphraseFile = Annotated[
    Path | None,
    typer.Option(help=f"A file with the key's passphrase. Otherwise {VARIABLE}, or a prompt."),
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Go on with the good rows, and list the bad ones.")
]
MinSecurity = Annotated[
    int, typer.Option(metavar="BITS", help="Refuse a model below this level: 128, 192 or 256.")
]
Share = Annotated[
    bool,
    typer.Option(
        "--share", help="Add noise that makes results safe to pass on. Needs `compile --shareable`."
    ),
]
Results = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="A .csv, .xlsx, .parquet, .npy, .npz or .json file, or - to print CSV.",
        show_default="a table",
    ),
]
Spreadsheet = Annotated[
    bool,
    typer.Option(
        "--spreadsheet",
        help="Write CSV for Excel: the input's delimiter and decimal mark, and 007 kept as text.",
    ),
]
ColumnNames = Annotated[
    Names | None,
    typer.Option(
        "--names",
        help="Call columns probability_yes, or y[yes].",
        show_default="indexed in plain CSV and in pipes",
    ),
]

_TABLES, _IMAGES = "Tables and .npz", "Images"
# For each field of `Reading`: its panel, what stands for its value, and its help.
_READING = {
    "ids": (_TABLES, "COLUMN", "Carry this column to the output, and never send it. Repeatable."),
    "ignore": (_TABLES, "COLUMN", "Leave out this column, by name or number. Repeatable."),
    "text_columns": (_TABLES, "COLUMN", "The column to tokenize, if not text. Twice for pairs."),
    "delimiter": (_TABLES, "CHAR", "A character, tab or space, if the file does not show it."),
    "decimal": (_TABLES, None, "The decimal mark, if the file does not show it."),
    "encoding": (_TABLES, "NAME", "If it is not UTF-8, UTF-16 or Windows-1252."),
    "header_row": (_TABLES, "ROW", "The header's row, from 1; 0 if there is none."),
    "sheet": (_TABLES, "NAME", "Which sheet of a workbook to read, by name or number."),
    "array": (_TABLES, "NAME", "Which array of an .npz file is the input."),
    "pixels": (_IMAGES, "BLACK WHITE", "What black and white become, such as 0 1."),
    "mean": (_IMAGES, "R,G,B", "Then subtract this: one number, or one a channel."),
    "std": (_IMAGES, "R,G,B", "Then divide by this."),
    "channels": (_IMAGES, None, "Make colour grey, or put blue first."),
    "layout": (_IMAGES, None, "Channels first or last, if the model's shape allows both."),
    "resize": (_IMAGES, None, "How to fit an image of another size."),
    "background": (_IMAGES, "COLOUR", "What lies behind transparent pixels."),
}


class Command(TyperCommand):
    """Puts back its arguments' help, which Click 8.5 erases under a Typer that is older."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        assert self.callback
        # From Python 3.14, a wrapper does not inherit annotations that were set by hand.
        declared = inspect.signature(self.callback, eval_str=True).parameters
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                parameter.help = get_args(declared[str(parameter.name)].annotation)[1].help


def output(what: str) -> Any:
    return typer.Option("--output", "-o", help=f"Where to write {what}.")


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer an option for each field, in place of the command's parameter `reading`."""
    types = get_type_hints(Reading)
    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "reading"]
    for name, (panel, metavar, text) in _READING.items():
        flag = "--" + {"ids": "id", "text_columns": "text-column"}.get(name, name.replace("_", "-"))
        option = typer.Option(flag, help=text, metavar=metavar, rich_help_panel=panel)
        annotation = Annotated[types[name], option]  # type: ignore[valid-type]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=None, annotation=annotation))

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        reading = Reading(**{field.name: given.pop(field.name) for field in fields(Reading)})
        command(**given, reading=reading)

    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
