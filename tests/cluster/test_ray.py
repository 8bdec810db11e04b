"""Inference and aggregation on two local Ray nodes, and the Ray that a Cluster starts itself."""

import ipaddress
import itertools
import os
import secrets
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import ray
from ray import cluster_utils

import tenfold
import updates
from encrypted import Parties, perceptron
from onnx_graphs import reference
from tenfold import federated
from tenfold.cluster import Cluster, ClusterError
from tenfold.cluster.connection import on_loopback
from tenfold.cluster.window import windowed


@pytest.fixture(scope="module", autouse=True)
def _apart_from_any_other_ray():
    """Ray would keep a token in the home directory, and its address where other drivers look."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="class")
def nodes():
    with on_loopback() as options:
        options |= {"num_cpus": 1, "no_monitor": True, "include_log_monitor": False}
        nodes = cluster_utils.Cluster(True, head_node_args=options, shutdown_at_exit=False)
        try:
            nodes.add_node(**options)
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture(scope="class")
def cluster(nodes):
    with Cluster(nodes.address) as cluster:
        yield cluster


@pytest.fixture
def server(cluster, small):
    with cluster.server(small.model, small.keys) as server:
        yield server


@pytest.fixture
def deaf():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def requests(small, count):
    return (small.client.encrypt(x[None]) for x in small.samples[:count])


def assert_answers(small, replies, count):
    got = np.concatenate([small.client.decrypt(reply) for reply in replies])
    small.assert_close(got, reference(small.onnx, small.samples[:count]))


def gained(cluster, before, field):
    earlier = {worker.pid: getattr(worker, field) for worker in before}
    return [getattr(worker, field) - earlier.get(worker.pid, 0) for worker in cluster.status()]


def assert_on_loopback(processes):
    sockets = [found for process in processes for found in process.net_connections()]
    hosts = {ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
    # The process that asks the clouds' metadata services.
    assert not any(arg.endswith("dashboard.py") for p in processes for arg in p.cmdline()[:3])


def running_children():
    return {p for p in psutil.Process().children(recursive=True) if p.status() != "zombie"}


class TestTwoNodes:
    def test_each_node_has_a_worker_on_loopback(self, cluster):
        assert len({worker.node for worker in cluster.status()}) == 2
        assert_on_loopback(running_children())

    def test_keys_go_once_to_each_worker_until_closed(self, cluster, small, tmp_path):
        before = cluster.status()
        small.model.save(tmp_path / "model")
        small.client.evaluation_keys(tmp_path / "keys")
        with cluster.server(tmp_path / "model", tmp_path / "keys") as server:
            for _ in range(2):
                assert_answers(small, server.map(requests(small, 8)), 8)
            assert gained(cluster, before, "keys_received") == [1, 1]
            assert gained(cluster, before, "keys_held") == [1, 1]
        assert sum(jobs := gained(cluster, before, "jobs")) == 16
        assert min(jobs) > 0
        assert gained(cluster, before, "keys_held") == [0, 0]
        with pytest.raises(ClusterError, match="closed"):
            server.run(next(requests(small, 1)))

    def test_clients_predict_side_by_side(self, cluster, server, small):
        batched = Parties(*perceptron([4, 2], seed=1), batch=4)
        other = cluster.server(batched.model, batched.keys)

        def check(server, parties, count):
            x = parties.samples[:count]
            parties.assert_close(server.predict(parties.client, x), reference(parties.onnx, x))

        with other, ThreadPoolExecutor() as pool:
            list(pool.map(check, [server, other], [small, batched], [7, 14]))
        assert server.predict(small.client, small.samples[:0]).shape == (0, 3)

    def test_an_endless_stream_is_read_only_a_little_ahead(self, server, small):
        request, read = next(requests(small, 1)), itertools.count()
        replies = server.map(request for _ in read)
        assert len(list(itertools.islice(replies, 5))) == 5
        assert next(read) <= 5 + 4

    def test_no_secret_is_sent(self, cluster, server, small, tmp_path):
        before, key = cluster.status(), federated.SharedKey(clients=2, bound=1.0)
        small.client.save(tmp_path / "secret")
        for secret in (small.client.to_bytes(), tmp_path / "secret", key.to_bytes(), small.client):
            for send in (
                lambda x: cluster.server(x, small.keys),
                lambda x: cluster.server(small.model, x),
                lambda x: cluster.aggregate([x]),
                server.run,
            ):
                with pytest.raises(tenfold.FormatError, match=r"not sent|cannot read from Client"):
                    send(secret)
        assert gained(cluster, before, "keys_received") == gained(cluster, before, "jobs") == [0, 0]

    def test_errors_keep_their_class_and_place(self, cluster, server, small):
        foreign = tenfold.Client(small.spec).encrypt(small.samples[:1])
        replies = server.map([*requests(small, 3), foreign])
        assert_answers(small, itertools.islice(replies, 3), 3)
        with pytest.raises(tenfold.KeyMismatchError, match=r"^request 3: .*another client"):
            next(replies)
        with pytest.raises(tenfold.FormatError, match="truncated"):
            cluster.server(small.model, small.keys[:-1])

    def test_a_bad_sample_stops_all_requests_or_none(self, cluster, server, small):
        before, x = cluster.status(), small.samples[:9].copy()
        x[7, 0], x[8, 3] = np.nan, 1e6
        with pytest.raises(tenfold.RangeError, match="element 0 of sample 7 "):
            server.predict(small.client, x)
        assert sum(gained(cluster, before, "jobs")) == 0
        y = server.predict(small.client, x, errors="mask")
        assert y.mask.tolist() == [[False] * 3] * 7 + [[True] * 3] * 2
        small.assert_close(y.data[:7], reference(small.onnx, x[:7]))
        assert sum(gained(cluster, before, "jobs")) == 9

    def test_workers_cannot_tell_that_a_reply_failed(self, cluster, server, small, monkeypatch):
        before, answer = cluster.status(), server.map
        monkeypatch.setattr(server, "map", lambda sent: (reply[:-1] for reply in answer(sent)))
        with pytest.raises(tenfold.FormatError):
            server.predict(small.client, small.samples[:12])
        assert sum(gained(cluster, before, "jobs")) == 12

    @pytest.mark.parametrize(("count", "fan_in", "jobs"), [(1, 2, 1), (7, 2, 7), (9, 3, 4)])
    def test_a_tree_gives_the_mean(self, cluster, count, fan_in, jobs):
        key, before = federated.SharedKey(clients=9, bound=1.0), cluster.status()
        models = [updates.model(seed, 1000) for seed in range(count)]
        sent = [key.encrypt(model) for model in models]
        total = cluster.aggregate([ray.put(sent[0]), *sent[1:]], fan_in=fan_in, expand=fan_in == 3)
        updates.assert_mean(key.decrypt(total), models, key)
        assert sum(gained(cluster, before, "jobs")) == jobs

    def test_a_tree_refuses_what_one_aggregator_would(self, cluster):
        key, other = (federated.SharedKey(clients=4, bound=1.0) for _ in range(2))
        a, b, c = (key.encrypt([np.zeros(3)], round=1) for _ in range(3))
        with pytest.raises(tenfold.FormatError, match=r"^among items 2 to 3: .*repeated"):
            cluster.aggregate([a, b, c, a], fan_in=2)
        with pytest.raises(tenfold.FormatError, match=r"^item 0: .*round"):
            cluster.aggregate([a, b], round=2)
        with pytest.raises(tenfold.KeyMismatchError):
            cluster.aggregate([a, b], fingerprint=other.fingerprint)
        with pytest.raises(tenfold.RangeError, match="no updates"):
            cluster.aggregate([])
        with pytest.raises(tenfold.RangeError, match="fan_in"):
            cluster.aggregate([a, b], fan_in=1)

    def test_a_cluster_with_no_room_says_so_and_leaves_ray_running(self, cluster, deaf):
        with pytest.raises(ClusterError, match="0 of 1 workers"):
            Cluster(workers=1, timeout=0.2)
        with pytest.raises(tenfold.UnsupportedError, match="another Ray"):
            Cluster(deaf)
        assert len(cluster.status()) == 2

    def test_a_job_that_kills_every_worker_is_given_up(self, cluster, monkeypatch):
        replaced = []
        monkeypatch.setattr(cluster._workers, "_replace", replaced.append)

        def deadly(member):
            raise ray.exceptions.RayActorError

        with pytest.raises(ClusterError, match="4 workers in a row"):
            cluster._workers.call(deadly)
        assert len(replaced) == 4

    def test_a_worker_killed_mid_run_is_replaced(self, cluster, server, small):
        victim = cluster.status()[0].pid

        def stream():
            for number, request in enumerate(requests(small, 24)):
                if number == 10:
                    os.kill(victim, signal.SIGKILL)
                yield request

        assert_answers(small, server.map(stream()), 24)
        workers = cluster._workers
        with workers.changed:
            assert workers.changed.wait_for(lambda: len(workers.ready()) == 2, 120)
        assert_answers(small, server.map(requests(small, 4)), 4)
        (new,) = [worker for worker in cluster.status() if worker.keys_received == 1]
        assert new.pid != victim
        assert new.jobs > 0

    def test_a_node_lost_mid_sum_loses_no_update(self, cluster, nodes):
        key = federated.SharedKey(clients=24, bound=1.0)
        models = [updates.model(seed, 1000) for seed in range(24)]

        def stream():
            for number, model in enumerate(models):
                if number == 12:
                    nodes.remove_node(*nodes.worker_nodes)
                yield key.encrypt(model)

        updates.assert_mean(key.decrypt(cluster.aggregate(stream(), fan_in=2)), models, key)
        assert len(cluster.status()) == 1


def test_with_no_address_it_starts_and_ends_a_ray_on_loopback(small):
    others = running_children()
    with Cluster(workers=1) as cluster:
        server = cluster.server(small.model, small.keys)
        assert_answers(small, [server.run(next(requests(small, 1)))], 1)
        assert_on_loopback(started := running_children() - others)
    alive = psutil.wait_procs(started, 10)[1]
    assert all(process.status() == "zombie" for process in alive)
    with pytest.raises(ClusterError, match="closed"):
        server.predict(small.client, small.samples)
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"threads": 1.5}, {"timeout": float("nan")}, {"address": 6379}]
)
def test_bad_options_start_nothing(options):
    with pytest.raises(tenfold.Error, match=next(iter(options))):
        Cluster(**options)
    assert not ray.is_initialized()


def test_a_wrong_address_fails_at_once(deaf):
    with pytest.raises(ClusterError, match=f"{deaf}.*refused"):
        Cluster(deaf)


def test_results_come_before_an_error_in_reading():
    results = windowed(str, (6 // n for n in (3, 2, 1, 0)), 8)
    assert list(itertools.islice(results, 3)) == ["2", "3", "6"]
    with pytest.raises(ZeroDivisionError):
        next(results)
