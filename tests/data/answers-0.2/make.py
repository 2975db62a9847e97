"""Writes these files. Run it here with commit c847fe1 on the path."""

import numpy as np
import pandas as pd

from nebc_bayes.cli.main import main

n = np.arange(30)
table = pd.DataFrame(
    {
        "tag": [f"{7 * i:03}" for i in n],
        "height": [f"{i % 2 * 9 + i / 10:.2f}" for i in n],
        "seen": [f"2024-01-{i % 15 + 13}" for i in n],
        "site": np.array(["Nörd", "=south, low", "west"])[n % 3],
        "species": "",
    }
)
table.to_csv("table.csv", index=False)
answers = []
for name, way in ("ask1.csv", "--batch"), ("ask2.xlsx", "--batch"), ("audit.parquet", "--audit"):
    main(["fit", "table.csv", "--label", "species", "--quiet", "--next", name, way, "4", *answers])
    kind = {"csv": "csv", "xlsx": "excel", "parquet": "parquet"}[name.split(".")[1]]
    asked = getattr(pd, f"read_{kind}")(name, **({} if kind == "parquet" else {"dtype": str}))
    asked["species"] = np.where(asked["tag"].astype(int) % 2, "elm", "ash")
    getattr(asked, f"to_{kind}")(name, index=False)
    answers += ["--answers", name]
main(["fit", "table.csv", "--label", "species", "--quiet", "--out", "result.csv", *answers])
