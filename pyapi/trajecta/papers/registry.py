"""The papers that can be reproduced. Their code loads only when one is run."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from trajecta.errors import SettingError
from trajecta.settings import require_jobs

if TYPE_CHECKING:
    import pandas as pd

    from trajecta.inference.randomness import RandomState
    from trajecta.updating.published import PublishedModel


@dataclass(frozen=True)
class Paper:
    """``module``, in this package, has a function ``compare(Request) -> Findings``."""

    module: str
    title: str
    data_needed: str | None = None  # None where the data is public and comes with trajecta
    published_needed: str | None = None  # an earlier model that the paper builds on


_WANG = Paper(
    "wang2017",
    "Wang et al. (2017), Predicting the multi-domain progression of Parkinson's disease: a "
    "Bayesian multivariate generalized linear mixed-effect model",
    "One row per visit: id; month (0, 18 or 36); age, education and doi, in years at baseline; "
    "male (0/1); hamd; moca, without the education point; ledd; hoehn_yahr; item_2_12; updrs1; "
    "updrs2. Optional: test, 1 for the paper's six held-out patients and 0 for the others.",
)
_CADASIL = Paper(
    "cadasil2023",
    "Improvement of an External Predictive Model Based on New Information Using a Synthetic Data "
    "Approach, Neurol Genet 2023;9(5):e200091",
    "One row per visit, for everyone enrolled: id; month, 0 at baseline; mdrs. On the baseline "
    "row: age; lacunes (a count); bpf (a fraction); and male, rankin_3, balance, gait, microbleeds "
    "and egfr_7_34 (each 0/1).",
    "The model of Chabriat et al. (2016), with the terms Intercept, male, age, rankin_3, balance, "
    "gait, lacunes, microbleeds and 'bpf < 0.863'.",
)
_ROGERS = Paper(
    "rogers2012",
    "Rogers et al. (2012), Combining patient-level and summary-level data for Alzheimer's disease "
    "modeling and simulation: a beta regression meta-analysis",
    "One row per visit: study; id; week, 0 at baseline; adas_cog; and at entry mmse, age, female "
    "(0/1) and apoe4 (alleles). Optional: drug and dose; placebo, 0 outside a trial; last_week and "
    "dropped (0/1).",
)
_ZHAN = Paper(
    "zhan2018",
    "Zhan et al. (2018), the mobile Parkinson disease score from smartphone assessments",
)
_MIXAK = Paper(
    "mixak_pbc",
    "R's mixAK on the PBC910 data of Komarek and Komarkova (2014), J Stat Softw 59(12)",
)
_MICE = Paper("mice", "R's mice on the airquality and pbc data")

PAPERS = {
    "wang2017": _WANG,
    "cadasil2023": _CADASIL,
    "rogers2012": _ROGERS,
    "zhan2018": _ZHAN,
    "mixak-pbc": _MIXAK,
    "mice": _MICE,
}


def reproduce(
    name: str,
    data: "pd.DataFrame | None" = None,
    *,
    published: "PublishedModel | None" = None,
    random_state: "RandomState" = 1,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> "pd.DataFrame":
    """Set a paper's figures beside ours.

    Parameters
    ----------
    name
        A key of ``PAPERS``.
    data
        The paper's own patients, as its ``data_needed`` describes. They replace the simulations.
    published
        With ``data``, the earlier model that its ``published_needed`` describes.

    Returns
    -------
    One row per figure: ``quantity``, ``evidence``, ``published``, ``ours``, ``tolerance``,
    ``verdict``, the tolerance's ``rule``, ``engine`` and ``comment``. ``attrs`` holds ``title``
    and ``notes``.
    """
    from trajecta.inference.randomness import generator
    from trajecta.papers.rows import Request
    from trajecta.updating.published import PublishedModel

    if name not in PAPERS:
        raise SettingError(f"There is no paper {name!r}. Choose one of: {', '.join(PAPERS)}.")
    paper = PAPERS[name]
    require_jobs(n_jobs)
    if data is not None and not paper.data_needed:
        raise SettingError(
            f"{name} uses public data or figures that come with trajecta. Give it none."
        )
    if published is not None:
        if not paper.published_needed:
            raise SettingError(f"{name} builds on no published model. Give it none.")
        if not isinstance(published, PublishedModel):
            kind = type(published).__name__
            raise SettingError(f"published must be a trajecta.PublishedModel, not a {kind}.")
        if data is None:
            raise SettingError("A published model is used only with the paper's data. Give both.")
    request = Request(data, published, generator(random_state), n_jobs, progress)
    return import_module(f"trajecta.papers.{paper.module}").compare(request).table(paper.title)
