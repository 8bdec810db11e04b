"""Trains the hospitals' model on a real Flower server and nodes, all on this machine's loopback.

python examples/flower/run.py [--key shared|threshold]
"""

import argparse
import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from hospitals import task

from tenfold.federated import SharedKey, ThresholdKey

HOST = "127.0.0.1"
PATIENCE = 600


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def environment(folder: Path) -> dict[str, str]:
    """Flower otherwise reports its use, looks for updates and installs the app's dependencies."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    return kept | {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        "FLWR_HOME": str(folder),
        "NO_PROXY": HOST,
        "no_proxy": HOST,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
    }


@contextmanager
def service(folder: Path, port: int, *command: str) -> Iterator[subprocess.Popen[bytes]]:
    with (folder / f"{command[0]}-{port}.log").open("wb") as log:
        line = [*command, "--insecure", "--host", HOST, "--port", str(port)]
        process = subprocess.Popen(line, env=environment(folder), stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()


def wait_for(port: int, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.1)


def run_flower(folder: Path, keys: Sequence[Path], settings: str) -> None:
    link, *ports = free_ports(1 + len(keys))
    address = f"{HOST}:{link}"
    (folder / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{address}"\ninsecure = true\n'
    )
    started = []
    try:
        with ExitStack() as stack:
            started.append(stack.enter_context(service(folder, link, "flower-superlink")))
            wait_for(link, started[0])
            for hospital, (key, port) in enumerate(zip(keys, ports, strict=True)):
                config = f"hospital={hospital} tenfold-key='{key}'"
                node = ("flower-supernode", "--superlink", address, "--node-config", config)
                started.append(stack.enter_context(service(folder, port, *node)))
            run = ["flwr", "run", str(Path(__file__).parent), "here", "--stream", "-c", settings]
            subprocess.run(run, env=environment(folder), timeout=PATIENCE, check=False)
    finally:
        for process in started:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def train_in_the_clear(hospitals: int, rounds: int) -> task.Floats:
    weights, data = np.zeros(task.FEATURES), [task.patients(index) for index in range(hospitals)]
    for _ in range(rounds):
        updates = [task.train(weights, *local) for local in data]
        weights = np.average(updates, axis=0, weights=[len(ill) for _, ill in data])
    return weights


def train(kind: str, hospitals: int, rounds: int, evaluate: bool, folder: Path) -> task.Floats:
    # Real hospitals make a threshold key together, as docs/guides/federated.md shows.
    shared = SharedKey(hospitals, bound=8, max_weight=1000)
    keys: Sequence[SharedKey | ThresholdKey] = [shared] * hospitals
    if kind == "threshold":
        keys = ThresholdKey.simulate(hospitals, max(2, hospitals - 1), bound=8, max_weight=1000)
    paths = [folder / f"hospital-{index}.key" for index in range(hospitals)]
    for key, path in zip(keys, paths, strict=True):
        key.save(path)
    output = folder / "model"
    settings = f"hospitals={hospitals} rounds={rounds} evaluate={str(evaluate).lower()}"
    run_flower(folder, paths, f"{settings} output='{output}'")
    if not output.exists():
        logs = "\n".join(log.read_text() for log in sorted(folder.glob("*.log")))
        sys.exit(f"{logs}\nThe run gave no model. Flower's logs are above.")
    model: task.Floats = np.load(output) if kind == "threshold" else shared.decrypt(output)["0"]
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--key", choices=["shared", "threshold"], default="shared")
    parser.add_argument("--hospitals", type=int, choices=range(2, 11), default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--evaluate", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        model = train(
            options.key, options.hospitals, options.rounds, options.evaluate, Path(folder)
        )
    difference = np.abs(model - train_in_the_clear(options.hospitals, options.rounds)).max()
    print(f"Accuracy at a new hospital: {task.accuracy(model, *task.patients(99)):.1%}")
    print(f"Largest difference from training in the clear: {difference:.6f}")


if __name__ == "__main__":
    main()
