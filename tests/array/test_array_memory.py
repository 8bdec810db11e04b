"""Work that does not fit in memory is an exception, and memory is given back."""

import subprocess
import sys

import pytest

# The process has 400 MiB to spare once its operands exist.
SCRIPT = """
import re, resource, sys
import numpy as np, tenfold
real, exact = tenfold.Context(tiles=False), tenfold.ExactContext(tiles=False)
x, n = real.encrypt(np.ones((400, 400))), exact.encrypt(np.ones((400, 400), int))
used = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
for case in sys.argv[1:]:
    try:
        eval(case)
    except tenfold.OutOfMemoryError as error:
        print(case)
print(real.decrypt(x[0, :2] * 2).round())
"""
CASES = [
    "x.T",
    "n.T",
    "real.encrypt(np.broadcast_to(1.0, 10_000_000))",
    "exact.encrypt(np.ones(8_000_000, int))",
    "real.encrypt(np.broadcast_to(1.0, 100_000_000))",
    "np.tile(x, (30, 30))",
    "np.repeat(x, 900)",
    "np.concatenate([x] * 900)",
    "x[:, :, None] * np.ones(900)",
    "x.conv2d(np.ones((30, 30)))",
    "tenfold.Context(depth=30).public()",
    "tenfold.Context(depth=None, bound=1).public()",
    "[x + k for k in range(1000)]",
]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_what_does_not_fit_is_refused_beforehand():
    run = subprocess.run([sys.executable, "-c", SCRIPT, *CASES], capture_output=True, text=True)
    assert run.stdout.splitlines() == [*CASES, "[2. 2.]"], run.stderr


GIVING_BACK = """
import gc, weakref
import numpy as np, psutil, tenfold
context = tenfold.Context(depth=2)
before = psutil.Process().memory_info().rss
x = context.encrypt(np.zeros(4_000_000))
taken, alive = x.nbytes, weakref.ref(context)
del x, context
gc.collect()
assert alive() is None
print((psutil.Process().memory_info().rss - before) / taken)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other allocators keep freed memory")
def test_memory_is_given_back():
    """In a process of its own, since as many limbs are kept for reuse as other tests still hold."""
    assert float(subprocess.check_output([sys.executable, "-c", GIVING_BACK])) < 1 / 3
