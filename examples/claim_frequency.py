"""Claims a year by age, fuel and district, where most districts have few policies. The data are simulated."""

import numpy as np
import pandas as pd

import priorfit as pf

rng = np.random.default_rng(0)
count, districts = 40_000, 300
true_effect = rng.normal(0, 0.3, districts)
policies = pd.DataFrame(
    {
        "age": rng.integers(18, 85, count),
        "fuel": rng.choice(["diesel", "petrol"], count),
        "district": rng.choice(districts, count, p=rng.dirichlet(np.full(districts, 0.7))),
        "years": rng.uniform(0.1, 1, count),
    }
)
youth = 0.9 * np.exp((18 - policies["age"]) / 8)
log_rate = -2 + youth - 0.15 * (policies["fuel"] == "petrol") + true_effect[policies["district"]]
policies["claims"] = rng.poisson(policies["years"] * np.exp(log_rate))
old, new = policies[: count // 2], policies[count // 2 :]

fit = pf.glm("claims ~ smooth(age) + fuel + pool(district)", old, "poisson", exposure="years")
print(fit.summary(exp=True), end="\n\n")

# The true spread of the districts is 0.3. A district that the model has not seen is priced from that spread.
quotes = pd.DataFrame({"age": [20, 50, 50], "fuel": "diesel", "district": [1, 1, 999], "years": 1.0})
print(quotes.assign(expected=fit.predict(quotes)).join(fit.predict_interval(quotes)).round(3), end="\n\n")

rival = pf.glm("claims ~ smooth(age) + fuel", old, "poisson", exposure="years")
for name, model in {"pooled districts": fit, "no districts": rival}.items():
    error = np.log(model.predict(new) / new["years"]) - log_rate[new.index]
    print(f"With {name}, a new policy's rate is typically {np.sqrt(np.mean(error**2)):.0%} off.")
