"""Which of 60 segments converts best, when many have only a few visits? The data are simulated."""

import numpy as np
import pandas as pd

import priorfit as pf

rng = np.random.default_rng(0)
names = [f"segment {number:02}" for number in range(60)]
true_rate = pd.Series(rng.beta(8, 152, 60), names)
visits = np.geomspace(8, 3000, 60).astype(int)
sales = rng.binomial(visits, true_rate)

fit = pf.fit("binomial", sales, trials=visits, by=names, prior="learn")
table = fit.table().assign(truth=true_rate)
shown = ["successes", "trials", "mle", "mean", "lower", "upper", "truth"]

print(f"The segments' rates look like draws from {fit.prior['p']}.")
print(
    "\nThe best by their own rates, which favour the small and lucky:",
    table.nlargest(3, "mle")[shown].round(3),
    sep="\n",
)
print("\nThe best after pooling:", table.nlargest(3, "mean")[shown].round(3), sep="\n", end="\n\n")
for name, column in {"Raw": "mle", "Pooled": "mean"}.items():
    print(f"{name} rates are typically {100 * np.sqrt(np.mean((table[column] - true_rate) ** 2)):.1f} points off.")

# Next week starts from what is known now.
later = pf.fit("binomial", [2, 9], trials=[40, 100], by=["segment 00", "brand new"], prior=fit.as_prior())
print("\nAfter one more week:", later.table()[["estimate", "lower", "upper"]].round(3), sep="\n")
