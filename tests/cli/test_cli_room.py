"""Too little disk or memory: an error before the work, with the old files left as they were."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import tenfold
from commands import COLUMNS, ok, read_csv, refused, write_csv
from serving import impostor, relay, serving
from tenfold.cli.readers import files
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target


@pytest.fixture(autouse=True)
def folder(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", desk.x)
    desk.answer(tmp_path / "x.npy")
    Path("old.npy").write_bytes(b"old")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def leave_free(monkeypatch, count):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1 << 40, free=count))


def test_a_disk_that_is_too_small_is_found_before_the_work(desk, monkeypatch):
    before = contents()
    leave_free(monkeypatch, 10)
    for name in ("evaluation_keys", "_encrypt_flat", "_decrypt_flat"):
        monkeypatch.delattr(tenfold.Client, name)
    monkeypatch.delattr(tenfold.Server, "run")
    for command in [
        ("keygen", desk.model, "-o", "new.key", "--evaluation-keys"),
        ("encrypt", desk.key, "x.npy", "-o"),
        ("run", desk.model, desk.keys, "reply.request", "-o"),
        ("decrypt", desk.key, "reply.bin", "-o"),
    ]:
        message = refused(*command, "old.npy")
        assert "old.npy" in message
        assert "would take" in message
    assert contents() == before


def test_predict_sends_nothing_that_it_could_not_keep(desk, tmp_path, monkeypatch):
    with serving(desk.model, tmp_path) as site, impostor(relay(site)) as (url, seen):
        leave_free(monkeypatch, 10)
        assert "would take" in refused("predict", url, "x.npy", "--keys", desk.key, "-o", "old.npy")
    assert {method for method, *_ in seen} == {"GET"}


def test_a_disk_that_fills_during_the_work_loses_nothing(desk):
    resource = pytest.importorskip("resource")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for command in [
        ("compile", desk.onnx, "--samples", "x.npy", "--spec", "x.spec", "-o"),
        ("inspect", desk.model, "--spec"),
        ("keygen", desk.key, "--evaluation-keys"),
        ("encrypt", desk.key, "x.npy", "-o"),
        ("run", desk.model, desk.keys, "reply.request", "-o"),
        ("decrypt", desk.key, "reply.bin", "-o"),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            message = refused(*command, "old.npy")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "File too large. Free some space" in message
        assert ".tenfold-" not in message
    assert contents() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_standard_output_is_one_error(desk):
    command = [sys.executable, "-m", "tenfold", "decrypt", desk.key, "reply.bin", "-o", "-"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("No space left")) == (1, 1)


def test_too_little_memory_is_found_before_reading(desk, monkeypatch):
    write_csv(Path("x.csv"), [COLUMNS, *desk.x.tolist()])
    Image.new("L", (4, 4)).save("x.png")
    monkeypatch.setattr("tenfold._util.memory.available_memory", lambda: 10)
    for name, what in {"x.csv": "table", "x.npy": "array"}.items():
        message = refused("encrypt", desk.key, name, "-o", "old.npy")
        assert f"{name}: reading the {what} needs" in message
    with pytest.raises(tenfold.OutOfMemoryError, match="reading the images"):
        files.read([Path("x.png")], Target({"x": (4, 4)}), Reading(pixels=(0, 1)))
    assert "of memory" in refused("decrypt", desk.key, "reply.bin", "-o", "old.npy")
    assert "of memory" in refused("run", desk.model, desk.keys, "reply.request", "-o", "old.npy")
    monkeypatch.setenv("TENFOLD_PASSPHRASE", "several words")
    assert "locking or unlocking" in refused("lock", desk.key, "-o", "locked.key")
    assert Path("old.npy").read_bytes() == b"old"


def test_a_request_larger_than_the_memory_streams_and_points_to_batches(desk, monkeypatch):
    room = 80 << 20
    count = int(1.3 * room / desk.spec.request_bytes)
    np.save("x.npy", np.zeros((count, 3)))
    monkeypatch.setattr("tenfold._util.memory.available_memory", lambda: room)
    done = ok("encrypt", desk.key, "x.npy", "-o", "request")
    assert Path("request").stat().st_size > room
    assert done.err.count("compiled with --batch 1. With --batch") == 1
    Path("request").unlink()


def test_csv_is_the_same_when_it_is_written_in_parts(desk, monkeypatch):
    ok("decrypt", desk.key, "reply.bin", "-o", "whole.csv", "--spreadsheet")
    monkeypatch.setattr("tenfold.cli.writers._CSV_ROWS_AT_ONCE", 2)
    ok("decrypt", desk.key, "reply.bin", "-o", "parts.csv", "--spreadsheet")
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()
    desk.assert_right(read_csv(Path("parts.csv"))[1:], desk.x)
