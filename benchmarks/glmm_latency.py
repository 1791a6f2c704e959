"""Wall time and peak memory of whole programs, each in a new process.

python benchmarks/glmm_latency.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("trajecta"))
FIT = """
from reference_cases import load_case
case = load_case("pd70")
case.model(engine="native").fit(case.visits).summary()
"""
SCALE = """
import time, warnings
import numpy as np, pandas as pd, trajecta as tj
warnings.simplefilter("ignore", tj.ConvergenceWarning)
rng = np.random.default_rng()
visits = tj.datasets.simulate_parkinsons({n}, random_state=rng).query("month == 0")
visits = visits.loc[visits.index.repeat(10)].assign(month=np.tile(np.arange(10) * 6, {n}))
for score in ("updrs1", "updrs2"):
    visits[score] += rng.normal(0, 3, len(visits))
visits["imbalance"] ^= rng.random(len(visits)) < 0.15
model = tj.MultivariateGLMM(tj.datasets.PARKINSONS_FORMULAS, time="month", engine="native")

def seconds(draws):
    start = time.perf_counter()
    model.set_params(sampling=tj.Sampling(warmup=10, max_iterations=draws)).fit(visits)
    return time.perf_counter() - start

seconds(4)
short, long = seconds(4), seconds(4 + {iterations})
print(f"  {{(long - short) / {iterations} * 1000:.2f}} ms per iteration of four chains")
"""
FORECAST = """
import time, trajecta as tj
model = tj.MultivariateGLMM(tj.datasets.PARKINSONS_FORMULAS, time="month", engine="native")
model.fit(tj.datasets.simulate_parkinsons(200))
for n in (1, 2000):
    history = tj.datasets.simulate_parkinsons(n)
    start = time.perf_counter()
    model.forecast(history, [48, 60])
    print(f"  forecast of {n} patient(s): {time.perf_counter() - start:.2f} s")
"""


def measure(label, command, cache):
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    details = [line for line in process.stdout if line.startswith("  ") and command[1] == "-c"]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed")
    print(f"{label}: {time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 2**20:.2f} GB")
    print(*details, sep="", end="", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        python = [sys.executable, "-c"]
        measure("import trajecta", [*python, "import trajecta"], folder)
        measure("trajecta --help", [COMMAND, "--help"], folder)
        measure("first fit of pd70, with compilation", [*python, FIT], folder)
        measure("the same fit in a new process", [*python, FIT], folder)
        measure("trajecta demo", [COMMAND, "demo", "--engine", "native", "--out", folder], folder)
        measure("fit and forecasts", [*python, FORECAST], folder)
        for n in (1000, 10_000, 100_000):
            script = SCALE.format(n=n, iterations=max(100, 1_000_000 // n))
            measure(f"{n:,} subjects with 10 visits", [*python, script], folder)
