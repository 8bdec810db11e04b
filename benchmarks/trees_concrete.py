"""XGBoost's default trees in Concrete ML, which needs an environment of its own: run this with its
Python.

It takes a folder with `arrays.npz`. It fits the trees with the XGBoost that Concrete ML requires,
saves them there as `trees.json`, and writes what it measured to `found.json`.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import xgboost
from concrete.ml.sklearn import XGBClassifier

# Its default for trees, which is the one that is run encrypted, and a finer one.
BITS = 6, 12


def main() -> None:
    folder = Path(sys.argv[1])
    with np.load(folder / "arrays.npz") as arrays:
        train, labels, unseen = arrays["train"], arrays["labels"], arrays["unseen"]
    fitted = xgboost.XGBClassifier(n_jobs=1).fit(train, labels)
    fitted.save_model(folder / "trees.json")
    models = {bits: XGBClassifier.from_sklearn_model(fitted, train, n_bits=bits) for bits in BITS}
    clear = {bits: model.predict_proba(unseen)[:, 1].tolist() for bits, model in models.items()}
    model = models[BITS[0]]
    circuit = model.compile(train[:200])
    circuit.keygen()
    start = time.process_time()
    result = model.predict_proba(unseen[:1], fhe="execute")
    found = {"seconds": time.process_time() - start, "encrypted": float(result[0, 1])}
    found["keys"] = circuit.size_of_bootstrap_keys + circuit.size_of_keyswitch_keys
    (folder / "found.json").write_text(json.dumps({**found, "clear": clear}))


if __name__ == "__main__":
    main()
