"""A logistic regression that has no maximum-likelihood estimate, and the prior that gives it one."""

import priorfit as pf

voters = pf.read("examples/election.csv")
formula = "vote ~ age + party * education"

try:
    pf.glm(formula, voters, "bernoulli")
except pf.NoEstimateError as error:
    print(error, end="\n\n")

fit = pf.glm(formula, voters, "bernoulli", prior="weak")
print(fit.summary(exp=True))
print(fit.predict({"age": [30, 70], "party": ["independent"] * 2, "education": ["college"] * 2}))
