"""Several parties on one file, with the second let in at each step that the first takes."""

import errno
import itertools
import os
import threading
from pathlib import Path

import pytest

import tenfold
from serving import serving
from tenfold._storage import atomic
from tenfold.serve import add_user, tokens


@pytest.fixture(scope="module")
def site(small, tmp_path_factory):
    with serving(small.model, tmp_path_factory.mktemp("site")) as site:
        yield site


def secret(site, keys):
    with site.remote(keys=keys) as remote:
        return remote.client.to_bytes()


@pytest.mark.parametrize("name", ["new/keys", "new/client.key"])
def test_clients_share_one_key_wherever_the_second_overtakes(site, tmp_path, monkeypatch, name):
    def overtaken(step):
        keys, steps, others = tmp_path / str(step) / name, itertools.count(), []

        def after_the_other(call):
            def hooked(path, *rest, **options):
                if str(tmp_path) in str(path) and next(steps) == step:
                    others.append(secret(site, keys))
                return call(path, *rest, **options)

            return hooked

        with monkeypatch.context() as patch:
            for method in ("stat", "exists", "is_dir", "mkdir", "touch", "open"):
                patch.setattr(Path, method, after_the_other(getattr(Path, method)))
            mine = secret(site, keys)
        [saved] = (keys.parent if keys.suffix else keys).iterdir()
        assert {mine, *others} == {saved.read_bytes()}
        return others

    assert len(list(itertools.takewhile(overtaken, itertools.count()))) >= 5


def test_a_key_that_is_claimed_and_not_yet_there_is_waited_for(site, small, tmp_path, monkeypatch):
    def no_links(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", no_links)
    assert secret(site, tmp_path / "a.key") == secret(site, tmp_path / "a.key")
    (claimed := tmp_path / "b.key").touch()
    monkeypatch.setattr(atomic.time, "sleep", lambda _: small.client.save(claimed))
    assert secret(site, claimed) == small.client.to_bytes()
    claimed.write_bytes(b"")
    monkeypatch.setattr(atomic, "_CLAIM_SECONDS", 0)
    with pytest.raises(tenfold.FormatError):
        secret(site, claimed)


def test_users_who_are_added_at_once_are_all_kept(tmp_path, monkeypatch):
    file, drafted = tmp_path / "tokens.txt", tokens.drafted
    other = threading.Thread(target=add_user, args=(file, "bob"))

    def after_reading(*arguments, **options):
        if other.ident is None:
            other.start()
            other.join(0.3)
        return drafted(*arguments, **options)

    monkeypatch.setattr(tokens, "drafted", after_reading)
    add_user(file, "ann")
    other.join()
    assert [line.split()[0] for line in file.read_text().splitlines()] == ["ann", "bob"]
