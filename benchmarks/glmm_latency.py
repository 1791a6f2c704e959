"""Wall time, CPU time and peak memory of whole programs, each in a new process.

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
OTHER_FIT = """
import trajecta as tj, warnings
warnings.simplefilter("ignore", tj.ConvergenceWarning)
visits = tj.datasets.simulate_parkinsons(70, random_state=0).assign(end=40)
tj.MultivariateGLMM(
    ["updrs2 ~ month + (1 + month | id)", "imbalance ~ month + (1 | id)"],
    time="month", engine="native", sampling=tj.Sampling(max_iterations=1000), {settings}
).fit(visits).summary()
"""
OTHER_MODELS = {
    "another family": "families={'imbalance': 'ordinal'},",
    "classes": "n_components=2,",
    "dropout": "dropout=tj.Dropout('end', 'male'),",
}
OTHER_MODELS["all three"] = "".join(OTHER_MODELS.values())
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
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{label}: {wall:.2f} s, {cpu:.2f} CPU s, {usage.ru_maxrss / 2**20:.2f} GB")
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
    for name, settings in OTHER_MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            script = OTHER_FIT.format(settings=settings)
            measure(f"first fit with {name}, with compilation", [*python, script], folder)
