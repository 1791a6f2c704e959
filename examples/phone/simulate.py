"""Write the simulated study that analysis.toml reads: python simulate.py [FOLDER]."""

import sys
from pathlib import Path

import trajecta as tj


def write_study(folder, n_subjects=25, n_days=8):
    data = Path(folder) / "data"
    study = tj.datasets.simulate_recordings(data / "recordings", n_subjects, n_days, random_state=1)
    for name in ("doses", "clinic", "subjects"):
        getattr(study, name).to_csv(data / f"{name}.csv", index=False)


if __name__ == "__main__":
    write_study(sys.argv[1] if sys.argv[1:] else Path(__file__).parent)
