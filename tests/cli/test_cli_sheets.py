"""Workbooks and Parquet files, in and out. openpyxl and pandas are the independent side."""

import datetime
import decimal
import sys
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import tenfold
from commands import Desk, ok, read, read_csv, refused
from tenfold.cli import sheets

HEADER = ["id", "dose", "zip", "smokes", "age"]
ROWS = [["007", 1.234, "01", True, 30], ["008", None, "02", False, 45], ["x", 2.5, "A1", True, 61]]
CLEAN = [[1.234, "01", 1, 30], [None, "02", 0, 45], [2.5, "A1", 1, 61]]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Its model takes gaps and unknown categories, so it would hide a misread cell."""
    table = pd.concat([FRAME[HEADER[1:]]] * 4).astype({"smokes": int})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["zip"]), remainder=SimpleImputer()
    )
    fitted = make_pipeline(columns, LogisticRegression()).fit(table, ["no", "=yes", "no"] * 4)
    desk = Desk(tmp_path_factory.mktemp("sheets"), tenfold.compile(fitted, table)).keygen()
    desk.expected = fitted.predict_proba(table[:3])
    return desk


def workbook(path, rows=None, edit=None, **others):
    book = openpyxl.Workbook()
    book.active.title = "Visits"
    for name, own in {"Visits": rows or [HEADER, *ROWS], **others}.items():
        sheet = book[name] if name in book else book.create_sheet(name, 0)
        for row in own:
            sheet.append(row)
    if edit:
        edit(book["Visits"])
    book.save(path := path / "x.xlsx")
    return path


def cells(batch):
    return [[None if x != x else x for x in row] for row in batch.take().tolist()]


def changed(row, column, value):
    rows = [list(own) for own in [HEADER, *ROWS]]
    rows[row][HEADER.index(column)] = value
    return rows


UNTIDY = {
    "clean": {},
    "title": {"rows": [["Visits of 2024"], [], HEADER, *ROWS]},
    "blanks": {
        "rows": [[], *([None, *x[:2], None, *x[2:]] for x in [HEADER, ROWS[0], [], *ROWS[1:]])]
    },
    "remark": {"rows": [HEADER, [*ROWS[0], None, "ask again"], *ROWS[1:]]},
    "number as text": {"rows": changed(3, "dose", " 2.5")},
    "decimal comma beside a stored 1.234": {"rows": changed(3, "dose", "2,5")},
    "not available": {"rows": changed(2, "dose", "#N/A")},
    "other sheets": {"Notes": [["dose", "in mg"], ["age", "years"]], "Empty": []},
}  # fmt: skip


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_workbooks_give_the_clean_table(desk, tmp_path, name):
    batch = read(workbook(tmp_path, **UNTIDY[name]), desk.spec)
    assert (cells(batch), batch.rows.faults) == (CLEAN, {})
    assert batch.rows.ids == {"id": ["007", "008", "x"]}


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("dose", "#DIV/0!", "spreadsheet's error"),
        ("zip", "#REF!", "spreadsheet's error"),
        ("dose", datetime.date(2024, 5, 2), "a date"),
        ("dose", datetime.time(2, 5), "a time"),
        ("zip", 1, "leading zeros"),
        ("age", "1.234", "ambiguous"),
    ],
)
def test_a_bad_cell_is_named(desk, tmp_path, column, value, cause):
    faults = read(workbook(tmp_path, [[], *changed(2, column, value)]), desk.spec).rows.faults
    assert list(faults) == [1]
    assert faults[1].startswith(f"row 4, column {column!r}")
    assert cause in faults[1]


def test_totals_and_footnotes_are_not_scored(desk, tmp_path):
    rows = [HEADER, *ROWS, ["Total", 3.7, None, 2, 136], [], ["Source: the clinic"]]
    faults = read(workbook(tmp_path, rows), desk.spec).rows.faults
    assert sorted(faults) == [3, 4]
    assert "totals" in faults[3]
    assert "note" in faults[4]


def test_a_cell_that_is_merged_downwards_holds_for_each_row(desk, tmp_path):
    path = workbook(tmp_path, edit=lambda sheet: sheet.merge_cells("C2:C3"))
    assert [row[1] for row in cells(read(path, desk.spec))] == ["01", "01", "A1"]


def test_ids_that_a_spreadsheet_has_made_numbers(desk, tmp_path, capsys):
    def pad(sheet):
        sheet["A2"].number_format = "000"

    assert read(workbook(tmp_path, changed(1, "id", 7)), desk.spec).rows.ids["id"][0] == "7"
    assert not capsys.readouterr().err
    read(workbook(tmp_path, changed(1, "id", 7), pad), desk.spec)
    assert "keep no leading zeros" in capsys.readouterr().err
    read(workbook(tmp_path, changed(1, "id", 12345678901234567)), desk.spec)
    assert "after the 15th" in capsys.readouterr().err


def test_several_sheets_that_fit_need_a_choice(desk, tmp_path):
    path = workbook(tmp_path, Earlier=[HEADER, ROWS[2]])
    with pytest.raises(tenfold.ShapeError, match=r"'Earlier', 'Visits'\. Choose one with --sheet"):
        read(path, desk.spec)
    assert cells(read(path, desk.spec, sheet="visits")) == CLEAN
    assert cells(read(path, desk.spec, sheet="1")) == CLEAN[2:]
    with pytest.raises(tenfold.ShapeError, match="no sheet 'May'"):
        read(path, desk.spec, sheet="May")


def test_workbooks_that_cannot_be_read(desk, tmp_path):
    FRAME.to_html(tmp_path / "export.xls")
    with pytest.raises(tenfold.FormatError, match="a web page"):
        read(tmp_path / "export.xls", desk.spec)
    with pytest.raises(tenfold.FormatError, match=r"cell B3 .* never computed"):
        read(workbook(tmp_path, changed(2, "dose", "=1+1")), desk.spec)
    # calamine would allocate for every cell up to this one, and end the process.
    with pytest.raises(tenfold.ShapeError, match="row 1048576 and column 16384"):
        read(workbook(tmp_path, edit=lambda sheet: sheet.cell(2**20, 2**14, "x")), desk.spec)


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_damaged_files(desk, tmp_path, kind):
    path = workbook(tmp_path) if kind == "xlsx" else parquet(tmp_path, FRAME)
    data = path.read_bytes()
    for length in (9, len(data) // 2, len(data) - 9):
        path.write_bytes(data[:length])
        with pytest.raises(tenfold.FormatError, match="damaged"):
            read(path, desk.spec)


def parquet(folder, table):
    table = pa.Table.from_pandas(table) if isinstance(table, pd.DataFrame) else table
    pq.write_table(table, path := folder / "x.parquet")
    return path


DECIMALS = [decimal.Decimal("1.234"), None, decimal.Decimal("2.5")]
TYPED = {
    "plain": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "categorical": FRAME.astype("category"),
    "named index": FRAME.rename(columns={"id": "who"}).set_index("who"),
    "index that the model reads": FRAME.set_index(["id", "zip"]),
    "unnamed index": FRAME.set_axis([9, 4, 5]),
    "decimals": FRAME.assign(dose=DECIMALS),
    "numbers as text": FRAME.assign(dose=["1.234", None, "2.5"]),
    "others": FRAME.assign(seen=pd.Timestamp("2024-01-01"), tags=[[1], [], [2]]),
}


@pytest.mark.parametrize("name", TYPED)
def test_parquet_types_give_the_clean_table(desk, tmp_path, name, capsys):
    batch = read(parquet(tmp_path, TYPED[name]), desk.spec)
    assert (cells(batch), batch.rows.faults) == (CLEAN, {})
    assert list(batch.rows.ids.values()) == [["007", "008", "x"]]
    assert bool(capsys.readouterr().err) == (name == "others")


def test_parquet_ids_and_columns_that_are_no_numbers(desk, tmp_path):
    days = pd.to_datetime(["2024-01-02 00:00", None, "2024-01-02 09:30"])
    table = FRAME.assign(id=pd.array([2**62 + 1, None, 3]), day=days)
    ids = read(parquet(tmp_path, table), desk.spec, ids=["id", "day"]).rows.ids
    assert ids == {
        "id": [str(2**62 + 1), "", "3"],
        "day": ["2024-01-02", "", "2024-01-02 09:30:00"],
    }
    for moments in (days, days - days[0]):
        assert (
            "a date" in read(parquet(tmp_path, FRAME.assign(age=moments)), desk.spec).rows.faults[0]
        )
    with pytest.raises(tenfold.FormatError, match="'age' holds lists"):
        read(parquet(tmp_path, FRAME.assign(age=[[1], [2], [3]])), desk.spec)


def test_float32_columns_are_scaled_as_float32(tmp_path):
    """XGBoost's thresholds are training values, so a rounding of the scaler decides their paths."""
    table = pd.DataFrame(np.random.default_rng(0).normal(5, 3, (60, 2)), None, ["a", "b"], "f4")
    trees = XGBRegressor(n_estimators=3, max_depth=4, n_jobs=1)
    fitted = make_pipeline(StandardScaler(), trees).fit(table, np.sin(table["a"]) + table["b"])
    assert not np.allclose(fitted.predict(table), fitted.predict(table.astype("f8")))
    model = tenfold.compile(fitted, table)
    batch = read(parquet(tmp_path, table), model.spec)
    np.testing.assert_allclose(model.simulate(batch.take()), fitted.predict(table), atol=1e-3)


IDS = ["=1+1", "007", "http://example.org", "<r><t>x</t></r>", "{=A1}", "1e3"]


@pytest.fixture(scope="module")
def reply(desk):
    table = pd.concat([FRAME] * 2).assign(id=IDS, age=[30, 45, 61, 1e9, 45, 61])
    return desk.answer(parquet(desk.folder, table.reset_index(drop=True)), "--skip-bad-rows")


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_results(desk, reply, tmp_path, kind):
    ok("decrypt", desk.key, reply, "--skip-bad-rows", "-o", path := tmp_path / f"y.{kind}")
    found = (
        pd.read_excel(path, dtype={"id": str}, engine="openpyxl")
        if kind == "xlsx"
        else pd.read_parquet(path)
    )
    assert list(found) == ["id", "label", "probability_=yes", "probability_no", "error"]
    assert list(found["id"]) == IDS
    assert list(found["label"].fillna("")) == ["no", "=yes", "no", "", "=yes", "no"]
    assert list(found["error"].notna()) == [False, False, False, True, False, False]
    expected = np.vstack([desk.expected, [[np.nan] * 2], desk.expected[1:]])
    np.testing.assert_allclose(found.iloc[:, 2:4], expected, atol=1e-3)
    if kind == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}
        text = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
        assert b"<f" not in text
        assert b"hyperlink" not in text


def test_plain_csv_keeps_the_names_that_scripts_read(desk, reply, tmp_path):
    def header(*options):
        ok("decrypt", desk.key, reply, "--skip-bad-rows", "-o", tmp_path / "y.csv", *options)
        return read_csv(tmp_path / "y.csv")[0][3]

    assert header() == header("--spreadsheet", "--names", "indexed") == "y[no]"
    assert header("--spreadsheet") == header("--names", "descriptive") == "probability_no"


def test_excel_s_limits_are_checked_before_decrypting(desk, tmp_path, monkeypatch):
    reply = desk.answer(parquet(tmp_path, FRAME.assign(id=["\U0001f600" * 16384, "", ""])))
    monkeypatch.delattr(tenfold.Client, "_decrypt_flat")
    assert "32,767 characters" in refused("decrypt", desk.key, reply, "-o", tmp_path / "y.xlsx")
    sheets.check_workbook(2**20 - 1, 2**14, ["x" * 32767])
    for rows, columns, cause in [(2**20, 1, "1,048,575 rows"), (1, 2**14 + 1, "16,384 columns")]:
        with pytest.raises(tenfold.ShapeError, match=cause):
            sheets.check_workbook(rows, columns, [])


def test_a_missing_library_names_its_extra(desk, reply, tmp_path, monkeypatch):
    inputs = {"excel": workbook(tmp_path), "parquet": parquet(tmp_path, FRAME)}
    for name in ("pyarrow", "pyarrow.parquet", "python_calamine", "xlsxwriter"):
        monkeypatch.setitem(sys.modules, name, None)
    for extra, path in inputs.items():
        assert f"tenfold[{extra}]" in refused("encrypt", desk.key, path, "-o", tmp_path / "r")
        assert f"tenfold[{extra}]" in refused("decrypt", desk.key, reply, "-o", path)


def test_many_rows_at_batch_1_are_told_once_what_a_batch_saves(desk, tmp_path):
    client, table = tenfold.load(desk.key), pd.concat([FRAME] * 100)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for rows in (FRAME, table, table):
            client.encrypt(rows, tmp_path / "request")
    (warning,) = caught
    assert warning.filename == __file__
    assert "300 runs" in str(warning.message)
    assert "With batch=512 they would share ciphertexts, and take 1 larger" in str(warning.message)


def test_the_command_names_the_flag_for_a_batch(desk, tmp_path):
    path = parquet(tmp_path, pd.concat([FRAME] * 100, ignore_index=True))
    assert ok("encrypt", desk.key, path, "-o", tmp_path / "r").err.count("--batch 512") == 1
