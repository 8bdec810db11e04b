import os
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import tenfold
from commands import ok, read_csv, refused
from tenfold.cli import main
from tenfold.cli.demo_files import DATA
from tenfold.cli.display import draw


def run(directory, *arguments, encoding="utf-8"):
    environment = os.environ | {"PYTHONIOENCODING": encoding, "COLUMNS": "80"}
    return subprocess.run(
        [sys.executable, "-m", "tenfold", *arguments],
        cwd=directory,
        env=environment,
        capture_output=True,
        encoding=encoding,
    )


@pytest.fixture(scope="module")
def digits():
    with np.load(DATA / "digits.npz") as data:
        return dict(data)


@pytest.fixture(scope="module")
def clear_predictions(digits):
    session = onnxruntime.InferenceSession(DATA / "model.onnx")
    pixels = digits["images"][:, None].astype(np.float32) / 255
    return session.run(None, {"image": pixels})[0].argmax(axis=1)


def test_the_shipped_model_reads_the_shipped_digits(digits, clear_predictions):
    assert np.bincount(digits["labels"]).tolist() == [10] * 10
    assert np.mean(clear_predictions == digits["labels"]) >= 0.95


def test_no_shown_digit_is_used_for_calibration(digits):
    shown = {image.tobytes() for image in digits["images"]}
    assert shown.isdisjoint(image.tobytes() for image in digits["calibration"])


def test_every_encrypted_prediction_is_onnxruntimes(tmp_path, digits, clear_predictions):
    result = run(tmp_path, "demo", "--digits", "100")
    assert result.returncode == 0, result.stderr
    shown = np.array(re.findall(r"predicted (\d), label (\d)", result.stdout), dtype=int)
    assert shown[:, 0].tolist() == clear_predictions.tolist()
    assert shown[:, 1].tolist() == digits["labels"].tolist()
    assert f"{np.sum(clear_predictions == digits['labels'])} of 100 correct" in result.stdout
    assert re.search(r"server computes +[\d.]+ m?s +[\d.]+ kB", result.stdout)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_the_digit_is_drawn_in_any_encoding(tmp_path, digits, encoding):
    result = run(tmp_path, "demo", "--digits", "1", encoding=encoding)
    assert result.returncode == 0, result.stderr
    for line in draw(digits["images"][0], encoding).splitlines():
        assert line in result.stdout


def test_drawing_puts_two_pixels_in_a_character():
    image = np.array([[0, 255, 0, 255], [0, 0, 255, 255]], dtype=np.uint8)
    assert draw(image, "UTF-8") == " ▀▄█"
    assert draw(image, "ascii") == " ',#"


@pytest.mark.parametrize("count", ["0", "101"])
def test_a_count_outside_the_shipped_digits_is_refused(tmp_path, count):
    result = run(tmp_path, "demo", "--digits", count)
    assert result.returncode == 2
    assert "Invalid value" in result.stderr


def test_the_written_files_hold_the_digits(tmp_path, digits):
    for _ in range(2):
        ok("demo", "--files", tmp_path / "new", "--digits", 3)
    x = np.load(tmp_path / "new/x.npy")
    table = np.array(read_csv(tmp_path / "new/x.csv")[1:], float)
    np.testing.assert_allclose(x[:, 0] * 255, digits["images"][:3])
    np.testing.assert_allclose(table[:, 1:], x.reshape(3, -1), atol=1e-6)
    assert table[:, 0].tolist() == digits["labels"][:3].tolist()


def test_the_written_files_replace_none_of_the_users(tmp_path):
    (tmp_path / "x.npy").write_text("mine")
    assert "x.npy exists" in refused("demo", "--files", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_version(tmp_path):
    assert run(tmp_path, "--version").stdout == f"tenfold {tenfold.__version__}\n"


def test_an_error_is_one_line_without_a_traceback(monkeypatch, capsys):
    def refuse(*_):
        raise tenfold.RangeError("the cause. The fix.")

    monkeypatch.setattr(tenfold, "compile", refuse)
    monkeypatch.setattr(sys, "argv", ["tenfold", "demo"])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert stopped.value.code == 1
    assert capsys.readouterr().err == "RangeError: the cause. The fix.\n"
