import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from trajecta.glmm import sampling

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("ignore::trajecta.ConvergenceWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/glmm.md", "docs/forecasts.md"])
def test_examples_run(page, monkeypatch, capsys):
    monkeypatch.setattr(sampling, "r_package_problem", lambda _: "absent")  # native is quicker
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), {})
    plt.close("all")
    assert "updrs2" in capsys.readouterr().out
