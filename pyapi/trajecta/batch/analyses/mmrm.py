"""type = "mmrm": a finished trial, by the mixed model for repeated measures."""

from typing import Any

from trajecta import plots
from trajecta.batch.job import Job, Results
from trajecta.batch.report import Bullets, Code, Section, picture, table
from trajecta.cohort.formula import columns_in, parse_formula
from trajecta.trials.mmrm import MMRM

TAKERS = (MMRM,)


def run(job: Job, *, pairwise: bool = False, **settings: Any) -> Results:
    named = {"subject": job.subject, "visit": job.time}
    model = MMRM(**{key: name for key, name in named.items() if name} | settings).fit(job.table)
    formula, means = parse_formula(model.formula), model.means()
    results = Results(
        f"A mixed model for repeated measures of {formula.response}, in "
        f"{model.row_counts_['patients_used']:,} patients.",
        model=model,
        columns=columns_in(formula.response) + formula.covariates,
    )
    if len(model.arms_) > 1:
        differences = model.differences(pairwise=pairwise)
        results.add_table("differences", differences)
        lead = (
            "Each estimate is the first arm minus the second. SD is its standard error, and lower "
            "to upper its 95% interval. The p values are not adjusted for one another."
        )
        results.sections.append(Section("Differences between arms", [lead, table(differences)]))
    results.add_table("means", means)
    results.add_table("estimates", model.summary())
    results.add_table("covariance", model.covariance_)
    results.add_table("rows", model.row_counts_.rename_axis("what").to_frame())
    figure = plots.arm_means(means, str(formula.response), model.visit)
    results.sections += [
        Section(
            "Least-squares means",
            [
                "The mean of each arm had nobody left, at the average of the covariates.",
                picture(figure, "Least-squares means by arm and visit, with 95% intervals"),
                table(means.drop(columns="p_value")),
            ],
        ),
        Section(
            "The model",
            [
                Code([model.formula]),
                table(model.summary()),
                "The covariance of the visits:",
                table(model.covariance_, own_headings=True),
                Bullets(model.notes_),
            ],
        ),
    ]
    return results
