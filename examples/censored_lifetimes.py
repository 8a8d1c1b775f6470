"""How long does remission last, when 12 of 21 patients were still in it when they were last seen?"""

import pandas as pd

import priorfit as pf

patients = pd.read_csv("examples/remission.csv")
treated = patients[patients["arm"] == "6-MP"]

fits = {
    name: pf.fit(name, treated["weeks"], censored=treated["censored"])
    for name in ("exponential", "weibull", "lognormal")
}
print(pf.compare(fits)[["loo", "difference", "se", "verdict"]].round(2), end="\n\n")

life = fits["weibull"]
print(life.summary(), end="\n\n")
print(f"{life.dist.sf(26):.0%} are still in remission after 26 weeks.")
naive = pf.fit("weibull", treated["weeks"])
print(f"The median is {life.quantile(0.5):.0f} weeks. Ignoring the censoring would give {naive.quantile(0.5):.0f}.\n")

arms = pf.fit("weibull", patients["weeks"], censored=patients["censored"], by=patients["arm"])
print("95% intervals for the median of each arm:", arms.quantile_interval(0.5).round(1), sep="\n")
