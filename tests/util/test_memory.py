"""What the process can still get: under real resource limits, and control groups laid out here."""

import subprocess
import sys

import pytest

import tenfold
from tenfold._util import memory

MIB = 1 << 20
UNLIMITED = 9223372036854771712


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out /proc and the groups' files, as the kernel writes them."""
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    mount = tmp_path / "control groups"

    def lay_out(membership, kind, root, groups):
        place = str(mount).replace(" ", "\\040")
        files = {
            tmp_path / "proc/meminfo": "MemFree:  1 kB\nMemAvailable:  921600 kB\nSwapFree: 0 kB\n",
            tmp_path / "proc/self/cgroup": membership,
            tmp_path / "proc/self/mountinfo": (
                f"36 27 0:32 / {tmp_path} rw,relatime - cgroup cgroup rw,cpu\n"
                f"40 36 0:36 {root} {place} rw,relatime shared:9 - {kind}\n"
            ),
        }
        for name, contents in groups.items():
            files |= {mount / name / file: f"{text}\n" for file, text in contents.items()}
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    return lay_out


def second(limit, used, cache=0):
    half = cache * MIB // 2
    return {
        "memory.max": limit * MIB if limit else "max",
        "memory.current": used * MIB,
        "memory.stat": f"file {used * MIB}\ninactive_file {half}\nactive_file {half}",
    }


def first(limit, used, cache=0, inherited=None):
    return {
        "memory.limit_in_bytes": limit * MIB if limit else UNLIMITED,
        "memory.usage_in_bytes": used * MIB,
        "memory.stat": (
            f"inactive_file 0\nhierarchical_memory_limit {(inherited or 1 << 40) * MIB}\n"
            f"total_inactive_file {cache * MIB}\ntotal_active_file 0"
        ),
    }


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("membership", "kind", "root", "groups", "most", "free"),
    [
        ("0::/\n", V2, "/", {".": second(500, 100)}, 500, 400),
        ("0::/a\n", V2, "/", {"a": second(500, 490, cache=390)}, 500, 400),
        ("0::/a\n", V2, "/", {"a": second(500, 510)}, 500, 0),
        ("0::/a/b:c\n", V2, "/", {"a": second(600, 550), "a/b:c": second(300, 10)}, 300, 50),
        ("0::/a/b\n", V2, "/", {"a": second(600, 50), "a/b": second(None, 10)}, 600, 550),
        ("0::/a\n", V2, "/", {"a": second(1000, 10), "other": second(5, 0)}, 1000, 900),
        (
            "4:memory:/a/b\n0::/\n",
            V1,
            "/",
            {"a": first(500, 300, 200), "a/b": first(0, 1)},
            500,
            400,
        ),
        ("5:cpu:/\n4:memory:/docker/x\n", V1, "/docker/x", {".": first(500, 100)}, 500, 400),
        ("4:memory:/pod/x\n", V1, "/pod/x", {".": first(0, 100, inherited=300)}, 300, 200),
    ],
)
def test_the_tightest_control_group_binds(system, membership, kind, root, groups, most, free):
    system(membership, kind, root, groups)
    assert (memory.machine_memory(), memory.available_memory()) == (most * MIB, free * MIB)


def test_a_refusal_has_both_sizes_and_the_fix(system):
    system("0::/\n", V2, "/", {".": second(500, 100)})
    memory.require(400 * MIB, "this", "Ask for less.")
    words = "^this needs 1.5 GiB of memory, and this process can get 400 MiB. Ask for less.$"
    with pytest.raises(tenfold.UnsupportedError, match=words):
        memory.require(1536 * MIB, "this", "Ask for less.")


def test_a_system_without_proc_has_its_physical_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    assert memory.available_memory() == memory.machine_memory() > 100 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
def test_what_a_resource_limit_is_said_to_leave_can_be_had_and_no_more():
    script = """
import mmap, resource
import psutil
from tenfold import memory
for kind, field in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
    before = resource.getrlimit(kind)
    limit = getattr(psutil.Process().memory_info(), field) + (64 << 20)
    resource.setrlimit(kind, (limit, before[1]))
    for extra in (-4 << 20, 4 << 20):
        try:
            mmap.mmap(-1, int(memory.available_memory()) + extra, mmap.MAP_PRIVATE).close()
            print("had", memory.machine_memory() == limit)
        except OSError:
            print("refused")
    resource.setrlimit(kind, before)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "had True\nrefused\n" * 2, result.stderr
