import re

import pandas as pd
from typer.testing import CliRunner

from trajecta.batch.cli import app
from trajecta.batch.report import Code, Section, render, table


def test_demo_writes_a_self_contained_report_and_its_tables(tmp_path):
    out = tmp_path / "new" / "folder"
    result = CliRunner().invoke(app, ["demo", "--out", str(out), "--engine", "native"])
    assert result.exit_code == 0, result.output

    estimates = pd.read_csv(out / "estimates.csv", index_col="parameter")
    assert estimates["converged"].all()
    assert estimates.loc["lbili~month", "lower"] > 0 > estimates.loc["albumin~month", "upper"]
    forecasts = pd.read_csv(out / "forecasts.csv")
    assert len(forecasts) == 312 * 2 * 3
    assert (forecasts["mean_lower"] < forecasts["mean"]).all()

    html = (out / "report.html").read_text(encoding="utf-8")
    assert html.count('src="data:image/png') == 4
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    for text in ("pbcseq", "Engine: native", "last value", "sd(lbili~month)"):
        assert text in html


def test_text_stays_text_in_a_report():
    tag = "<script>alert(1)</script>"
    frame = pd.DataFrame({tag: [1.0]}, index=pd.Index([tag], name="id"))
    html = render(tag, tag, [tag], [Section(tag, [tag, Code([tag]), table(frame)])])
    assert "<script>" not in html
    assert html.count("&lt;script&gt;") == 10
