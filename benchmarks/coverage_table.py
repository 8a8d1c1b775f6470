"""How often 95% intervals hold coefficients drawn from the prior: `python benchmarks/coverage_table.py [FAMILY ...]`.

Each cell is the default interval's coverage, then Wald's, over the slopes of every run that has an estimate.
"""

import argparse
from itertools import islice

import numpy as np
from scipy import special

import priorfit as pf

FAMILIES = ("gaussian", "bernoulli", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "tweedie")
FAMILIES += ("multinomial", "ordinal")
KINDS = ("none", "Jeffreys", "Normal", "Laplace", "elastic net", "Student t", "bounded", "learned")
TRIALS, CLASSES = 5, 3


def prior_and_draws(generator, kind, scale, size):
    """With no proper prior, the slopes are Normal and the coverage is a frequentist's."""
    normal = generator.normal(0, scale, size)
    match kind:
        case "none" | "Jeffreys":
            return pf.Jeffreys() if kind == "Jeffreys" else None, normal / 2
        case "Normal":
            return pf.Normal(0, scale), normal
        case "Laplace":
            return pf.Laplace(0, scale / 2), generator.laplace(0, scale / 2, size)
        case "elastic net":
            tried = generator.laplace(0, scale, 1000)
            kept = tried[generator.random(1000) < np.exp(-((tried / scale) ** 2) / 2)]
            return pf.Normal(0, scale) * pf.Laplace(0, scale), np.resize(kept, size)
        case "Student t":
            return pf.StudentT(3, 0, scale / 2), scale / 2 * generator.standard_t(3, size)
        case "bounded":
            return pf.Normal(0, scale, lower=0), np.abs(normal)
    learn = pf.Learn(hyperprior=pf.LogNormal(np.log(scale / 2), 0.7), standardize=False)
    return pf.Normal(0, learn), normal / 2 * generator.lognormal(0, 0.7)


def response(generator, family, eta):
    mean = np.exp(1 + eta)
    match family:
        case "gaussian":
            return generator.normal(eta)
        case "bernoulli" | "binomial":
            return generator.binomial(TRIALS if family == "binomial" else 1, special.expit(eta))
        case "poisson":
            return generator.poisson(mean)
        case "negative_binomial":
            theta = generator.exponential() ** -2
            return generator.poisson(generator.gamma(theta, mean / theta))
        case "gamma":
            return generator.gamma(2, mean / 2)
        case "inverse_gaussian":
            return generator.wald(mean, 20)
        case "tweedie":
            return generator.gamma(generator.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
        case "ordinal":
            return np.digitize(generator.logistic(eta), [-1, 1])
    return generator.gumbel(eta).argmax(axis=1)


def simulate(generator, family, kind, n):
    """Return a fit, and its true slopes by name."""
    width = 2 if kind == "none" else 4 if kind == "Jeffreys" or family == "multinomial" else 8
    x = 0.7**0.5 * generator.uniform(-1.7, 1.7, (n, width)) + 0.3**0.5 * generator.uniform(-1.7, 1.7, (n, 1))
    scale = 1.0 if family in ("gaussian", "bernoulli", "binomial", "multinomial", "ordinal") else 0.3
    prior, slopes = prior_and_draws(generator, kind, scale, (width, CLASSES) if family == "multinomial" else width)
    y = response(generator, family, x @ slopes)
    if family in ("multinomial", "ordinal") and len(set(y)) < CLASSES:
        raise pf.InputError("A class is missing.")
    fit = pf.glm(x, y, family, prior=prior, trials=TRIALS if family == "binomial" else None)
    if family == "multinomial":
        return fit, {f"{k}:x{j}": slope[k] - slope[0] for j, slope in enumerate(slopes) for k in range(1, CLASSES)}
    return fit, {f"x{j}": slope for j, slope in enumerate(slopes)}


def hits(family, kind, n):
    """Yield whether each kind of interval covers. One with no ends, as Wald's has at a corner, does not."""
    generator = np.random.default_rng([FAMILIES.index(family), KINDS.index(kind), n])
    while True:
        try:
            fit, truth = simulate(generator, family, kind, n)
        except (pf.NoEstimateError, pf.InputError):
            continue
        ends = np.array([fit.interval(method=method).loc[list(truth)] for method in ("auto", "wald")])
        yield from ((ends[..., 0] <= list(truth.values())) & (ends[..., 1] >= list(truth.values()))).T


def cell(family, kind, n, intervals):
    """A cell that lies outside the target goes on to four times as many intervals, to tell chance from a fault."""
    stream = hits(family, kind, n)
    found = list(islice(stream, intervals))
    if not 0.93 <= np.mean(found, axis=0)[0] <= 0.97:
        found += islice(stream, 3 * intervals)
    ours, wald = 100 * np.mean(found, axis=0)
    return f"{ours:.1f}{'†' * (len(found) > intervals)} / {wald:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", default=FAMILIES)
    parser.add_argument("--rows", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--intervals", type=int, default=400)
    arguments = parser.parse_args()
    print(f"| Family | n | {' | '.join(KINDS)} |\n{'|---' * (len(KINDS) + 2)}|")
    for family in arguments.families:
        for n in arguments.rows:
            cells = (cell(family, kind, n, arguments.intervals) for kind in KINDS)
            print(f"| {family} | {n} | {' | '.join(cells)} |", flush=True)
