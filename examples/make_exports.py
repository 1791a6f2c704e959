"""Write the examples' data: simulated patients, saved as untidily as real exports are."""

from pathlib import Path

import numpy as np
import pandas as pd

import trajecta as tj

HERE = Path(__file__).parent


def parkinsons(rng):
    visits = tj.datasets.simulate_parkinsons(150, random_state=rng)
    n, who = len(visits), pd.factorize(visits["id"])[0]
    visits["PATNO"] = [f"{number + 1:04d}" for number in who]
    entry = pd.Timestamp("2015-01-05") + pd.to_timedelta(rng.integers(0, 700, 150)[who], "D")
    days = visits["month"] * 30.44 + rng.normal(0, 20, n) * (visits["month"] > 0)
    abeta = (rng.lognormal(6.9, 0.4, 150)[who] * rng.lognormal(0, 0.1, n)).round(1)
    item = np.where(visits["imbalance"], rng.integers(2, 5, n), rng.integers(0, 3, n))
    off = pd.DataFrame(
        {
            "PATNO": visits["PATNO"],
            "EVENT_ID": visits["month"].map({0: "BL", 18: "V05", 36: "V08"}),
            "Visit date": (entry + pd.to_timedelta(days.round(), "D")).dt.strftime("%d.%m.%Y"),
            "State": "OFF",
            "UPDRS II": visits["updrs2"].round().clip(0, 52).astype(int),
            "UPDRS I": visits["updrs1"].round().clip(0, 52).astype(int),
            "H&Y": np.where(visits["imbalance"] & (item < 3), 3, rng.integers(1, 3, n)),
            "Item 2.12": np.where(rng.random(n) < 0.02, 101, item),
            "MoCA": visits["moca"].astype(object).mask(rng.random(n) < 0.04, "UNK"),
            "Abeta (pg/ml)": np.where(
                abeta > 1700, ">1700", [f"{v}".replace(".", ",") for v in abeta]
            ),
            "Dépression": np.where(
                visits["hamd"] > 9,
                rng.choice(["Yes", "yes", "YES "], n),
                rng.choice(["No", "no"], n),
            ),
        }
    )
    on = off.sample(40, random_state=rng).assign(State="ON")
    on["UPDRS II"] = (on["UPDRS II"] - 2).clip(0)
    rows = pd.concat([off, on, off.sample(5, random_state=rng)]).sort_index(kind="stable")
    text = "Simulated Parkinson's cohort: not real patients\r\n\r\n"
    text += rows.to_csv(sep=";", index=False, lineterminator="\r\n") + ";" * 10 + "\r\n"
    (HERE / "parkinsons" / "visits.csv").write_bytes(text.encode("cp1252"))

    patients = visits.drop_duplicates("id")
    patients = patients.assign(sex=patients["male"].map({0: "Female", 1: "Male"}))
    with pd.ExcelWriter(HERE / "parkinsons" / "patients.xlsx") as book:
        patients[["PATNO", "age", "sex", "education", "doi"]].to_excel(
            book, startrow=2, index=False
        )
        book.sheets["Sheet1"].write(0, 0, "Simulated patients at entry")


def cadasil(rng):
    patients = tj.datasets.simulate_cadasil(482, random_state=rng)
    change = patients.pop("change")
    baseline = patients.assign(month=0, mdrs=(144 - rng.gamma(3, 4, len(patients))).round())
    later = pd.DataFrame(
        {
            "id": patients["id"],
            "month": rng.normal(36, 5, len(patients)).round(),
            "mdrs": (baseline["mdrs"] + change).round().clip(upper=144),
        }
    ).sample(frac=0.92, random_state=rng)
    visits = pd.concat([baseline.convert_dtypes(), later.convert_dtypes()])
    visits.sort_values(["id", "month"]).to_csv(HERE / "cadasil" / "visits.csv", index=False)


def alzheimers(rng):
    visits, summaries = tj.datasets.simulate_alzheimers(3, 90, 9, random_state=rng)
    visits.round({"last_week": 1}).to_csv(HERE / "alzheimers" / "visits.csv", index=False)
    summaries.to_csv(HERE / "alzheimers" / "literature.csv", index=False)


if __name__ == "__main__":
    parkinsons(np.random.default_rng(1))
    cadasil(np.random.default_rng(1))
    alzheimers(np.random.default_rng(1))
