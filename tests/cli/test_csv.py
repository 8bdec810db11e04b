"""A CSV file as people save it gives the clean file's numbers, or says where it cannot."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tenfold
from commands import COLUMNS
from tenfold.cli.readers import numerals, table
from tenfold.cli.readers.settings import Decimal, Reading
from tenfold.cli.readers.target import Target

NAMED, UNNAMED = Target({"x": (3,)}, COLUMNS), Target({"x": (3,)})
VALUES = [[41, 1234.5, -0.25], [7, 80.5, 1.75], [63, 99, 0.5]]
HEADER = "age,Blood Pressure,größe\n"
BODY = "41,1234.5,-0.25\n7,80.5,1.75\n63,99,0.5\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(VALUES, columns=COLUMNS)

ANY_MODEL = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons and decimal commas": GERMAN,
    "the same with no header": GERMAN.partition("\n")[2],
    "German thousands": GERMAN.replace("1234", "1.234"),
    "French thousands": GERMAN.replace("1234", "1\u202f234"),
    "Swiss thousands": CLEAN.replace(",", ";").replace("1234", "1'234"),
    "quoted thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "other minus signs": CLEAN.replace("-", "\u2212"),
    "brackets": CLEAN.replace("-0.25", "(0.25)"),
    "exponents": FRAME.to_csv(index=False, float_format="%.6E"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "numpy.savetxt": BODY.replace(",", " "),
    "a header as a comment": "# " + CLEAN,
    "sep line": "sep=;\r\n" + GERMAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n , ,\n"),
    "a title": "Visits, 2024\nExported today\n\n" + CLEAN,
    "a padded title": "Visits;;\nYear;2024;\n;;\n" + GERMAN,
    "a title and no header": "Visits\n" + BODY,
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "an empty first column": "," + CLEAN.replace("\n", "\n,"),
    "spaces and quotes": CLEAN.replace(",", " , ").replace("80.5", '"80.5"'),
    "an index": FRAME.to_csv(),
    "a repeated header": CLEAN.replace("63,", "\ufeff" + HEADER + "63,"),
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
    "padding": CLEAN.replace("80.5", "80.5\0\0"),
    "Ctrl-Z": CLEAN + "\x1a",
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
}
BY_NAME = {
    "reordered": FRAME[list(COLUMNS)[::-1]].to_csv(index=False),
    "another case": CLEAN.upper(),
    "underscores and decomposed letters": CLEAN.replace(" ", "_").replace("ö", "o\u0308"),
    "a column of notes": FRAME.assign(note='a;b;c;d;e, "f"\ng').to_csv(index=False),
    "a wide title": "a,b,c,d\n1,2,3,4\n" + CLEAN,
}


def read(data, target=NAMED, **options):
    data = data.encode() if isinstance(data, str) else data
    return table.read(data, target, Reading(**options))


def numbers(data, target=NAMED, **options):
    batch = read(data, target, **options)
    assert batch.rows.faults == {}
    return batch.arrays["x"].tolist()


@pytest.mark.parametrize("form", [*ANY_MODEL, *BY_NAME])
def test_each_form_gives_the_clean_files_numbers(form):
    assert numbers((ANY_MODEL | BY_NAME)[form]) == VALUES
    if form in ANY_MODEL:
        assert numbers(ANY_MODEL[form], UNNAMED) == VALUES


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.integers(-(10**7), 10**7)] * 3), min_size=1, max_size=4),
    st.sampled_from([(",", ".", ""), (";", ",", "."), (";", ",", ""), ("\t", ".", ",")]),
    st.tuples(*[st.integers(0, 4)] * 3),
)
def test_a_number_is_read_rightly_or_called_ambiguous(rows, style, decimals):
    delimiter, mark, group = style
    marks = str.maketrans({".": mark, ",": group})
    cells = [[f"{x / 1000:,.{n}f}" for x, n in zip(row, decimals, strict=True)] for row in rows]
    lines = [COLUMNS, *([cell.translate(marks) for cell in row] for row in cells)]
    batch = read("\n".join(map(delimiter.join, lines)))
    for index, row in enumerate(cells):
        right = batch.arrays["x"][index].tolist() == [float(x.replace(",", "")) for x in row]
        assert right or "is ambiguous" in batch.rows.faults[index]


def test_an_ambiguous_number_needs_the_option_or_other_numbers(capsys):
    text = "age;Blood Pressure;größe\n1;2;3\n4;1,234;5\n"
    assert read(text).rows.faults[1].startswith("row 3, column 'Blood Pressure' is ambiguous")
    assert numbers(text, decimal=Decimal.COMMA)[1][1] == 1.234
    assert numbers(text, decimal=Decimal.POINT)[1][1] == 1234
    assert numbers(text + "0,5;1;1")[1][1] == 1.234
    assert numbers(text + "0.5;1;1")[1][1] == 1234
    assert "1,234 is read as 1234" in capsys.readouterr().err
    assert list(read(text + "0.5;0,5;1").rows.faults) == [1]
    assert "ambiguous" in read(HEADER + '1,"1,234",3').rows.faults[0]
    assert numbers(HEADER + "1,1.234,3") == [[1, 1.234, 3]]
    # A single slip does not turn the other numbers into thousands.
    assert "ambiguous" in read(HEADER + '1.234,2.345,3.456\n"1,5",1,1').rows.faults[0]


@pytest.mark.parametrize(
    "cell",
    ["12kg", "1_000", "1.2.3", "1,23,4", "--1", "0x10", "inf", "10²", "5%", "#DIV/0!", "1 2"],
)
def test_what_is_not_a_number_is_placed_and_not_quoted(cell):
    faults = read(f'Title\n\n{HEADER}1,2,3\n\n4,5,"{cell}"\n').rows.faults
    assert list(faults) == [1]
    assert faults[1].startswith("row 6, column 'größe' is ")
    assert cell not in faults[1] or cell == "5%"


def test_ragged_rows_are_bad_rows():
    faults = read(HEADER + "1,2\n1,2,3\n1,2,5,3\n").rows.faults
    assert list(faults) == [0, 2]
    assert faults[0].startswith("row 2, column 'größe' is absent: the row has 2 of 3 cells")
    assert faults[2].startswith("row 4, column 4 is beyond the table's 3")


@pytest.mark.parametrize("first", ["1,oops,3", "1,,3", "NA,NA,NA", "oops,2,oops", "1", "1,2"])
def test_a_bad_first_row_is_not_taken_for_a_header_or_title(first):
    for text in (f"{first}\n{BODY}", f"{HEADER}{first}\n{BODY}"):
        assert len(read(text, UNNAMED).rows.numbers) == 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("age,größe\n1,2", "lacks the columns 'Blood Pressure', and has 'age', 'größe'"),
        ("age,Blood Pressure,größe,AGE\n1,2,3,4", "columns 1 and 4 .* both be 'age'"),
        (HEADER + '1,2,3\n4,"5,6\n7,8,9\n', "row 3 has a quote that is not closed"),
        ("1,2,3,4\n5,6,7,8", "has 4 columns, and the model takes 3"),
        ("0,1,2\n" + BODY, "could be a header or a sample"),
        (HEADER, "no samples"),
        ("", "no samples"),
        (b"\x81\x8d1,2,3", "--encoding"),
        (b"1,2,3\n\0\x01,2,3,4,5,6", "not text"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, words):
    with pytest.raises(tenfold.FormatError, match=words):
        read(text)


def test_options_decide_what_the_file_does_not():
    assert numbers("0,1,2\n" + BODY, UNNAMED, header_row=1) == VALUES
    assert numbers("0,1,2\n" + BODY, header_row=0) == [[0, 1, 2], *VALUES]
    assert numbers(pd.DataFrame(VALUES).to_csv(), UNNAMED) == VALUES
    assert numbers(CLEAN.replace(",", ":"), delimiter=":") == VALUES
    assert numbers(CLEAN.encode("mac-roman"), encoding="mac-roman") == VALUES
    assert numbers(FRAME.assign(y=1).to_csv(index=False), UNNAMED, ignore=["Y"]) == VALUES


def test_totals_an_index_and_an_id_are_not_samples(capsys):
    faults = read(FRAME.assign(id=["a", "b", "Total"]).set_index("id").to_csv()).rows.faults
    assert faults == {2: "row 4, column 'id' marks a row of totals, which is no sample. Remove it."}
    for name in ("", "ID"):
        with pytest.raises(tenfold.ShapeError, match="has 2 columns"):
            read(f"{name},a,b\n0,5,6\n1,7,8", UNNAMED)
    read(CLEAN, UNNAMED)
    assert "must be their order: 'age', " in capsys.readouterr().err


def test_one_column():
    named, unnamed = Target({"x": (1,)}, ("dose",)), Target({"x": (1,)})
    assert numbers("Doses\ndose\n1,5\n2,25\n", named) == [[1.5], [2.25]]
    assert numbers("Doses\n\ndose\n1.5\n\n2\n", unnamed) == [[1.5], [2]]
    assert numbers('Doses\n""\ndose\n1.5\n', unnamed) == [[1.5]]
    assert list(read("dose\n#REF!\n2\n", unnamed).rows.faults) == [0]
    found = numbers(pd.DataFrame({"dose": [1, None, 3]}).to_csv(index=False), named)
    np.testing.assert_array_equal(found, [[1], [np.nan], [3]])


def test_ids_stay_as_they_were_written():
    ids = ["007", "1e5", "12345678901234567890"]
    for target in (NAMED, UNNAMED):
        batch = read(FRAME.assign(ID=ids).to_csv(index=False), target)
        assert (batch.rows.ids, batch.arrays["x"].tolist()) == ({"ID": ids}, VALUES)
    assert read('="007",1,2,3', UNNAMED, ids=["1"]).rows.ids == {"column 1": ["007"]}
    with pytest.raises(tenfold.ShapeError, match="the model reads 'age'"):
        read(CLEAN, ids=["AGE"])
    with pytest.raises(tenfold.ShapeError, match="no such column"):
        read(CLEAN, ids=["patient"])


def test_a_column_read_whole_is_as_its_cells_one_by_one():
    texts = [
        "",
        "7",
        "-1e5",
        "1.5",
        "1.",
        "+.5",
        "0.125",
        "1234.567",
        "1.234e1",
        "1.234",
        "-10.500",
    ]
    texts += ["1.2.3", "1.234.567", "1,234", "5-", "-", "e", "1_0", "nan", "." + "1" * 400]
    for cells in itertools.product(texts, repeat=2):
        whole, singly = numerals.Column(cells), numerals.Column(cells)
        singly.floats = None
        for delimiter in ",;":
            marks = [numerals.decimal_mark([x], delimiter) for x in (whole, singly)]
            assert marks[0] == marks[1], cells
        for mark in (None, *Decimal):
            if (values := whole.values(mark)) is not None:
                np.testing.assert_equal(values.tolist(), [numerals.number(x, mark) for x in cells])


def test_plain_numbers_are_not_read_one_by_one(monkeypatch):
    monkeypatch.delattr(numerals, "number")
    batch = table.read((CLEAN + "1e-3,,+.5").encode(), NAMED, Reading())
    np.testing.assert_array_equal(batch.arrays["x"], [*VALUES, [0.001, np.nan, 0.5]])
