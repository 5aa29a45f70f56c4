"""Time the estimator's default fit beside that of an earlier commit, and Isomap with FastICA.

    python tests/benchmarks/bench_release.py [COMMIT] [--cases table ...]

Each fit runs on one thread of a fresh process, which compiles the kernel before the
clock starts. A figure is the median of five fits. Needs Linux, git, and an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from orthobook import synthetic
from orthobook.datasets.scenes import turning_photograph

ROOT = Path(__file__).parents[2]
#: The rows and the factors of each case.
CASES = {
    "table": (10_000, 3),
    "nine": (10_000, 9),
    "few-images": (2000, 3),
    "images": (10_000, 3),
    "wide": (5000, 3),
    "half-turn": (3000, 2),
    "full-turn": (3000, 2),
}
HELD_OUT, REPEATS = 1000, 5

FIT = """
import json, re, sys, time
import numpy as np
from sklearn.decomposition import FastICA
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline
from orthobook import OrthogonalUnmixer
from orthobook.metrics import mcc

def megabytes(kind):
    return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

dim = np.load("z.npy").shape[1]
OrthogonalUnmixer(steps=2, progress=False).fit(np.random.default_rng(0).random((1000, dim)))
# With a factor for each column, the count is left to the default.
square = dim == np.load("x.npy").shape[1]
unmixer = OrthogonalUnmixer(None if square else dim, random_state=0, progress=False)
if sys.argv[1] == "Isomap":
    unmixer = make_pipeline(Isomap(n_neighbors=12, n_components=dim), FastICA(random_state=0))
idle = megabytes("VmRSS")
seen = np.load("seen.npy")
start = time.perf_counter()
unmixer.fit(seen)
result = {"seconds": time.perf_counter() - start, "peak, MB": megabytes("VmHWM")}
result["peak over idle, tables"] = (result["peak, MB"] - idle) * 2**20 / seen.nbytes
loops = {"loops": [0]} if "loop" in getattr(unmixer, "kinds_", []) else {}
result["MCC"] = mcc(unmixer.transform(np.load("x.npy")), np.load("z.npy"), **loops)
print(json.dumps(result))
"""


def sample(case):
    rows, dim = CASES[case]
    if case in ("table", "nine"):
        return synthetic.make_problem(dim, "qd", "strong", "dependent").sample(rows + HELD_OUT, 0)
    if case.endswith("turn"):
        z = np.random.default_rng(0).random((rows + HELD_OUT, 2))
        x = turning_photograph(z[:, 0] * np.pi * (2 if case == "full-turn" else 1))
        return torch.tensor(x * (1 - 0.4 * z[:, 1:])), torch.tensor(z)
    z = synthetic.sprite_factors(rows + HELD_OUT, 0)
    x = torch.cat([synthetic.blurred_sprite(part) for part in z.split(1000)])
    if case == "wide":  # the same images, turned into a space of 10,000 columns
        axes = np.linalg.qr(np.random.default_rng(0).standard_normal((10_000, x.shape[1])))[0]
        x = x @ torch.from_numpy(axes).T
    return x, z


def fit(name, package, folder):
    environment = os.environ | {"PYTHONPATH": str(package), "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", FIT, name], cwd=folder, env=environment)
    return json.loads(output)


def main(commit, cases, folder):
    earlier = folder / "earlier"
    earlier.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, "orthobook"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=earlier, check=True)
    for case in cases:
        x, z = (part.numpy() for part in sample(case))
        for name, part in {"seen": x[HELD_OUT:], "x": x[:HELD_OUT], "z": z[:HELD_OUT]}.items():
            np.save(folder / name, part)
        peer = {"Isomap": ROOT} if case in ("few-images", "images") else {}
        rows = [
            {"code": name, **fit(name, package, folder)}
            for _ in range(REPEATS)
            for name, package in ({commit: earlier, "this": ROOT} | peer).items()
        ]
        print(f"{case}: {len(x) - HELD_OUT:,} × {x.shape[1]:,}")
        print(pd.DataFrame(rows).groupby("code").median().round(3).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="d677a56")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.commit, arguments.cases, Path(scratch))
