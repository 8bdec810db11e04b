"""Everything that is stored or sent: round trips, damage, and files on disk."""

import copy
import pickle

import numpy as np
import pytest

import tenfold
from rewriting import with_field
from tenfold._storage.container import HEAD_BYTES, read_envelope

KINDS = ["model", "spec", "client", "keys", "request", "reply"]


@pytest.fixture(scope="module")
def stored(small):
    """By kind: its bytes, and the call that reads them."""
    request = small.client.encrypt(small.samples[:2])
    return {
        "model": (small.model.to_bytes(), lambda data: tenfold.Server(data, small.keys)),
        "spec": (small.spec.to_bytes(), tenfold.Client),
        "client": (small.client.to_bytes(), tenfold.load),
        "keys": (small.keys, lambda data: tenfold.Server(small.model, data)),
        "request": (request, small.server.run),
        "reply": (small.server.run(request), small.client.decrypt),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_extended_and_altered_data_is_refused(stored, kind):
    data, read = stored[kind]
    read(data)
    places = [*range(20), *np.linspace(20, len(data) - 1, 20, dtype=int)]
    altered = [data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :] for at in places]
    for damaged in [*(data[:at] for at in places), data + b"\n", *altered]:
        with pytest.raises(tenfold.FormatError):
            read(damaged)


@pytest.mark.parametrize("kind", ["model", "spec", "keys", "request", "reply"])
def test_data_of_another_kind_is_refused(stored, kind):
    for other in set(KINDS) - {kind}:
        with pytest.raises(tenfold.FormatError, match="Give"):
            stored[kind][1](stored[other][0])


@pytest.mark.parametrize("way", ["bytes", "file", "pickle", "copy"])
def test_reloaded_parties_work_with_the_original_keys(small, tmp_path, way):
    def reloaded(value):
        if way == "file":
            value.save(tmp_path / "saved")
            return tenfold.load(tmp_path / "saved")
        if way == "bytes":
            return tenfold.load(memoryview(value.to_bytes()))
        return pickle.loads(pickle.dumps(value)) if way == "pickle" else copy.deepcopy(value)

    model, client, x = reloaded(small.model), reloaded(small.client), small.samples[:2]
    assert reloaded(small.spec).to_bytes() == model.spec.to_bytes() == small.spec.to_bytes()
    reply = tenfold.Server(model, small.keys).run(client.encrypt(x))
    small.assert_close(client.decrypt(reply), small.model.simulate(x))
    assert np.array_equal(client.decrypt(reply), small.client.decrypt(reply))


def test_every_party_takes_paths(small, tmp_path):
    model, spec, keys, request, reply = (tmp_path / name for name in "abcde")
    small.model.save(model)
    small.spec.save(str(spec))
    client, x = tenfold.Client(spec), small.samples[:2]
    client.evaluation_keys(keys)
    request.write_bytes(client.encrypt(x))
    reply.write_bytes(tenfold.Server(model, keys).run(request))
    small.assert_close(client.decrypt(reply), small.model.simulate(x))


def test_a_secret_key_is_private_even_over_a_public_file(small, tmp_path):
    path = tmp_path / "key"
    path.write_text("old")
    path.chmod(0o644)
    small.client.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_saving_replaces_a_file_and_never_writes_into_it(small, tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with path.open() as before:
        small.model.save(path)
        assert before.read() == "old"
    assert path.read_bytes() == small.model.to_bytes()
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_save_names_the_path_and_leaves_no_draft(small, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError, match="folder"):
        small.client.save(tmp_path / "folder")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        tenfold.load(tmp_path / "absent")


def test_a_pickle_is_not_opened():
    with pytest.raises(tenfold.FormatError, match="not Tenfold data"):
        tenfold.load(pickle.dumps(list(range(20))))


def test_an_envelope_is_read_only_as_the_core_will_read_it(small):
    plain = small.client.encrypt(small.samples[:3])
    noted = with_field(plain, b"\x2a\x64" + bytes(100))
    other_count = b"\x18\x01"
    for request in (plain, noted):
        envelope = read_envelope(request[:HEAD_BYTES])
        assert (envelope.count, envelope.key_id) == (3, request[36:52].hex())
        assert read_envelope(with_field(request, other_count)) is None
        assert not any(read_envelope(request[:end]) for end in range(72))
