"""Time every public feature through the API and the command line, at two sizes.

python benchmarks/speed.py [PART OF A NAME ...]

Each figure comes from a new process on one thread. The API's is its CPU time after a first call, so
without imports or compilation. The command's is its whole CPU time, with reading and the report.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import tomli_w
from features import FEATURES

import trajecta as tj

COMMAND = str(Path(sys.executable).with_name("trajecta"))
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
NOT_CONVERGED = 3  # the command's exit code


def time_call(name, size):
    """In the child process. It leaves its input and an analysis file for the command."""
    feature = FEATURES[name]
    with warnings.catch_warnings(action="ignore"):
        feature.call(feature.make(feature.size))
    table = feature.make(size)
    with warnings.catch_warnings(record=True, action="always") as caught:
        start = time.process_time()
        feature.call(table)
        seconds = time.process_time() - start
    document = {"analysis": [feature.analysis]}
    if isinstance(table, pd.DataFrame):
        table.to_csv("input.csv", index=False)
        document["data"] = {"file": "input.csv"}
    Path("analysis.toml").write_text(tomli_w.dumps(document), "utf-8")
    capped = any(own.category is tj.ConvergenceWarning for own in caught)
    print(json.dumps({"API s": seconds, "capped": capped}))


def run(command, folder):
    """Its output, exit code, CPU seconds and peak megabytes."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | ONE_THREAD, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text, code = output.read(), os.waitstatus_to_exitcode(status)
    if code not in (0, NOT_CONVERGED):
        raise SystemExit(f"{command} failed:\n{text}")
    return text, code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(name, size):
    with tempfile.TemporaryDirectory() as folder:
        child = [sys.executable, Path(__file__).resolve(), "--child", name, str(size)]
        text, _, _, peak = run(child, folder)
        row = json.loads(text.splitlines()[-1])
        _, code, seconds, peak_too = run([COMMAND, "run", "analysis.toml", "--out", "out"], folder)
    flag = " *" * (row["capped"] or code == NOT_CONVERGED)
    return f"{row['API s']:.2f}{flag}", f"{seconds:.1f}", f"{max(peak, peak_too):.0f}"


def main(wanted):
    print("| Feature | Subjects | API, s | at 10x | Command, s | at 10x | Peak MB | at 10x |")
    print("|---" * 8 + "|")
    for name, feature in FEATURES.items():
        if not wanted or any(part.lower() in name.lower() for part in wanted):
            pairs = zip(*(measure(name, feature.size * times) for times in (1, 10)), strict=True)
            cells = [name, f"{feature.size:,}", *(cell for pair in pairs for cell in pair)]
            print(f"| {' | '.join(cells)} |", flush=True)
    print("\n* A fit stopped at its cap.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        time_call(sys.argv[2], int(sys.argv[3]))
    else:
        main(sys.argv[1:])
