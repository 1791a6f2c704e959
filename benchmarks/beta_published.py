"""How far BetaProgression.camd() lies from the figures published for the authors' simulator.

python benchmarks/beta_published.py
"""

import trajecta as tj

if __name__ == "__main__":
    table = tj.papers.reproduce("rogers2012")
    print(table[["quantity", "published", "ours", "tolerance", "verdict"]].to_string())
    allowed = table[table["rule"] == "allowance"]
    kind = allowed["quantity"].str.extract("(baseline|change|Dropped)")[0].rename("Largest gap")
    print((allowed["ours"] - allowed["published"]).abs().groupby(kind).max().round(3).to_string())
