import io
import os
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

import tenfold
from commands import ok, refused
from tenfold import federated
from tenfold._storage import container
from tenfold._storage.atomic import drafted
from tenseal_contexts import ckks


@pytest.fixture
def no_passphrase(monkeypatch):
    monkeypatch.delenv("TENFOLD_PASSPHRASE", raising=False)
    monkeypatch.setattr("sys.stdin", io.StringIO())


def test_a_locked_key_is_as_the_format_page_says(small, tmp_path):
    small.client.save(tmp_path / "key", passphrase="cafe\u0301 au lait")
    data = (tmp_path / "key").read_bytes()
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    assert struct.unpack_from("<8sHHIII", data) == (b"\x89TENLOCK", 1, 3, 65536, 3, 4)
    kdf = Argon2id(salt=data[24:40], length=32, iterations=3, lanes=4, memory_cost=65536)
    cipher = AESGCM(kdf.derive("café au lait".encode()))
    assert cipher.decrypt(data[40:52], data[52:], data[:52]) == small.client.to_bytes()


def cheaply_locked(data, passphrase):
    """By another library, and at a cost that lets a test try many alterations."""
    salt, nonce = bytes(range(16)), bytes(range(12))
    prefix = b"\x89TENLOCK" + data[8:12] + struct.pack("<III", 64, 3, 4) + salt + nonce
    key = Argon2id(salt=salt, length=32, iterations=3, lanes=4, memory_cost=64).derive(passphrase)
    return prefix + AESGCM(key).encrypt(nonce, data, prefix)


@pytest.mark.parametrize(
    ("given", "used"),
    [("e\u0301\udce9", b"\xc3\xa9\xed\xb3\xa9"), (b"e\xcc\x81\xff", b"e\xcc\x81\xff")],
)
def test_text_is_normalised_and_bytes_are_not(small, given, used):
    data = small.client.to_bytes()
    assert tenfold.load(cheaply_locked(data, used), passphrase=given).to_bytes() == data


def test_only_the_passphrase_opens_an_unaltered_key(small):
    assert len({small.client.to_bytes(passphrase="right")[24:52] for _ in range(2)}) == 2
    data = cheaply_locked(small.client.to_bytes(), b"right")
    assert tenfold.load(data, passphrase="right").to_bytes() == small.client.to_bytes()
    with pytest.raises(tenfold.MissingKeyError, match="locked"):
        tenfold.load(data)
    with pytest.raises(tenfold.KeyMismatchError, match="passphrase is wrong"):
        tenfold.load(data, passphrase="wrong")
    with pytest.raises(tenfold.RangeError, match="empty"):
        small.client.to_bytes(passphrase="")
    flipped = [data[:at] + bytes([data[at] ^ 64]) + data[at + 1 :] for at in range(60)]
    for altered in [*flipped[:14], *flipped[15:], data[:20], data[:-1], data + b"\0"]:
        with pytest.raises((tenfold.FormatError, tenfold.KeyMismatchError)):
            tenfold.load(altered, passphrase="right")
    with pytest.raises(tenfold.FormatError, match="cost is out of bounds"):
        tenfold.load(flipped[14], passphrase="right")


def test_a_locked_threshold_key_keeps_its_ledger(tmp_path):
    key = federated.ThresholdKey.simulate(2, 2, clients=2, bound=1.0)[0]
    key.save(tmp_path / "key", passphrase="words")
    assert key.ledger.parent == tmp_path
    assert tenfold.load(tmp_path / "key", passphrase="words").ledger == key.ledger


@pytest.mark.usefixtures("no_passphrase")
def test_a_passphrase_comes_from_a_prompt_a_file_or_the_environment(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", desk.x)
    keygen = "keygen", desk.model, "-o", "c.key", "--lock"
    assert "TENFOLD_PASSPHRASE" in refused(*keygen)
    with monkeypatch.context() as terminal:
        typed = iter(["one", "two", "süß", "süß", "süß"])
        terminal.setattr("sys.stdin.isatty", lambda: True)
        terminal.setattr("getpass.getpass", lambda _: next(typed))
        assert "differ" in refused(*keygen)
        assert os.listdir() == ["x.npy"]  # noqa: PTH208
        assert ok(*keygen, "--json").json["locked"]
        ok("encrypt", "c.key", "x.npy", "-o", "request")
    assert "locked by a passphrase" in ok("inspect", "c.key").out
    ok("run", desk.model, "c.eval", "request", "-o", "reply")
    assert "c.key is locked" in refused("decrypt", "c.key", "reply")
    monkeypatch.setenv("TENFOLD_PASSPHRASE", "wrong")
    assert "passphrase is wrong" in refused("decrypt", "c.key", "reply")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "words").write_bytes("süß\r\n".encode(encoding))
        ok("decrypt", "c.key", "reply", "--passphrase-file", "words", "-o", "y.npy")
        desk.assert_right(np.load("y.npy"), desk.x)

    monkeypatch.setenv("TENFOLD_PASSPHRASE", "süß")
    ok("keygen", "c.key", "--evaluation-keys", "again.eval")
    ok("run", desk.model, "again.eval", "request", "-o", "reply")
    ok("lock", desk.key, "-o", "copy.key")
    assert container.is_locked("copy.key")
    assert tenfold.load("copy.key", passphrase="süß").to_bytes() == desk.key.read_bytes()


@pytest.mark.usefixtures("no_passphrase")
def test_no_output_overwrites_a_secret_or_an_input(desk, small, tmp_path):
    x = tmp_path / "x.npy"
    np.save(x, desk.x)
    reply, target = desk.answer(x), tmp_path / "target.npy"
    request, new = reply.with_suffix(".request"), tmp_path / "new"
    commands = [
        ("compile", desk.onnx, "--samples", x, "-o"),
        ("compile", desk.onnx, "--samples", x, "-o", new, "--spec"),
        ("inspect", desk.model, "--spec"),
        ("keygen", desk.model, "-o"),
        ("keygen", desk.model, "-o", new, "--evaluation-keys"),
        ("keygen", desk.model, "-o", new, "--public-key"),
        ("lock", desk.key, "-o"),
        ("serve", tmp_path / "absent", "--port", "0", "--log"),
        ("token", "alice", "--tokens"),
        ("encrypt", desk.key, x, "-o"),
        ("encrypt", desk.key, x, "-o", new, "--rows"),
        ("run", desk.model, desk.keys, request, "-o"),
        ("decrypt", desk.key, reply, "-o"),
        ("encrypt-weights", desk.model, desk.keys, "-o"),
    ]
    secrets = [
        small.client.to_bytes(),
        small.client.to_bytes(passphrase="words"),
        tenfold.Context(depth=0).to_bytes(),
        federated.SharedKey(clients=2, bound=1.0).to_bytes(),
        b"\x89TENFOLD\x02\x00\x03\x00 a key from a later release",
        b"-----BEGIN EC PRIVATE KEY-----\n",
    ]
    for index, secret in enumerate(secrets):
        target.write_bytes(secret)
        for command in commands if index == 0 else commands[-2:]:
            assert "never overwritten" in refused(*command, target)
        assert target.read_bytes() == secret

    (tmp_path / "soft").symlink_to(x)
    (tmp_path / "hard").hardlink_to(x)
    for name in ("x.npy", "soft", "hard"):
        assert "is an input" in refused("encrypt", desk.key, x, "-o", tmp_path / name)
    assert "is an input" in refused("compile", desk.onnx, "--samples", x, "-o", desk.onnx)
    assert "is an input" in refused("serve", x, "--port", "0", "--log", x)
    assert "another output" in refused("keygen", desk.model, "-o", tmp_path / "new.eval")
    assert "exists" in refused("keygen", desk.model, "-o", x)
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe" in refused("encrypt", desk.key, x, "-o", tmp_path / "pipe")
    assert not new.exists()
    np.testing.assert_array_equal(np.load(x), desk.x)


@pytest.mark.parametrize("library", ["tenseal", "tenfold.tenseal"])
@pytest.mark.parametrize("encryption", ["ASYMMETRIC", "SYMMETRIC"])
def test_no_output_overwrites_a_tenseal_secret_key(desk, tmp_path, library, encryption):
    ts, target = pytest.importorskip(library), tmp_path / "context"
    context = ckks(
        ts, [40, 20, 40], 2**20, 4096, encryption_type=getattr(ts.ENCRYPTION_TYPE, encryption)
    )
    command = "inspect", desk.model, "--spec", target
    for with_public_key in (True, False):
        secret = context.serialize(save_public_key=with_public_key, save_secret_key=True)
        target.write_bytes(secret)
        assert "a TenSEAL context with its secret key" in refused(*command)
        assert target.read_bytes() == secret
    vector = ts.ckks_vector(context, [1.0]).serialize()
    for other in (context.serialize(), vector, secret[:40], b"\n", b"\n\0\x5e\xa1" + b"\xff" * 9):
        target.write_bytes(other)
        ok(*command)
        assert target.read_bytes() == desk.spec.to_bytes()


@pytest.mark.parametrize("has_links", [True, False])
def test_a_key_that_appears_meanwhile_is_kept(tmp_path, monkeypatch, has_links):
    def no_links(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    path = tmp_path / "key"
    with pytest.raises(FileExistsError), drafted(path, replace=False):
        path.write_text("first")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["first"]
