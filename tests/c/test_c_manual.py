"""The manual's C++ sample, against the real library."""

import subprocess
from pathlib import Path

import numpy as np

import tenfold
from c_library import LIBRARY, needs_library
from commands import ok
from manual import PAGES, ROOT, samples


@needs_library
def test_the_sample_prints_what_it_says(tmp_path):
    (sample,) = [sample for sample in samples(*PAGES) if sample.language == "cpp"]
    ok("demo", "--files", tmp_path)
    model = tenfold.compile(tmp_path / "net.onnx", np.load(tmp_path / "samples.npy"))
    model.save(tmp_path / "model.tenfold")
    (tmp_path / "sample.cpp").write_text(sample.code)
    folder = Path(LIBRARY).resolve().parent
    flags = [f"-I{ROOT}/crates/capi/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltenfold"]
    subprocess.run(["c++", "-std=c++17", "sample.cpp", *flags], cwd=tmp_path, check=True)
    sample.assert_printed(subprocess.check_output([tmp_path / "a.out"], cwd=tmp_path, text=True))
