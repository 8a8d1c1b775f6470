"""Maximum-likelihood fits of distributions, beside SciPy's, with the location fixed where ours has none."""

from functools import partial

import numpy as np
from harness import Race, workload
from scipy import stats

import priorfit as pf

# SciPy's distribution, the parameters to draw from, and what SciPy must hold fixed.
CONTINUOUS = {
    "normal": (stats.norm, (3, 2), {}),
    "lognormal": (stats.lognorm, (0.5, 0, 20), {"floc": 0}),
    "uniform": (stats.uniform, (1, 2), {}),
    "exponential": (stats.expon, (0, 4), {"floc": 0}),
    "gamma": (stats.gamma, (3, 0, 2), {"floc": 0}),
    "weibull": (stats.weibull_min, (1.7, 0, 900), {"floc": 0}),
    "beta": (stats.beta, (2, 5), {"floc": 0, "fscale": 1}),
    "student_t": (stats.t, (4, 1, 2), {}),
    "gumbel": (stats.gumbel_r, (10, 3), {}),
    "laplace": (stats.laplace, (1, 2), {}),
    "logistic": (stats.logistic, (1, 2), {}),
}

# These have no fit method, so the peer is scipy.stats.fit, which needs bounds.
DISCRETE = {
    "bernoulli": (stats.bernoulli, (0.3,), {}),
    "binomial": (stats.binom, (20, 0.3), {"n": (20, 20)}),
    "geometric": (stats.geom, (0.2,), {}),
    "poisson": (stats.poisson, (4,), {"mu": (0, 100)}),
    "negative_binomial": (stats.nbinom, (3, 0.3), {"n": (1, 100)}),
}


def one_sample(name, rows, scale, seed):
    """Both calls end with the estimates found; neither builds a table."""
    scipy, truth, fixed = CONTINUOUS[name]
    y = scipy.rvs(*truth, size=max(100, int(rows * scale)), random_state=np.random.default_rng(seed))

    def objective(result):
        return -(scipy(*result) if isinstance(result, tuple) else result.dist).logpdf(y).sum()

    return Race(lambda: pf.fit(name, y), {"SciPy": {"": lambda: scipy.fit(y, **fixed)}}, objective, slack=1e-2)


def counts(name, scale, seed):
    scipy, truth, bounds = DISCRETE[name]
    y = scipy.rvs(*truth, size=100, random_state=np.random.default_rng(seed))
    options = {"trials": truth[0]} if name == "binomial" else {}

    def objective(result):
        return -result.loglik if isinstance(result, pf.DistributionFit) else result.nllf()

    # SciPy holds a negative binomial's n to whole numbers, which costs it a little likelihood.
    peers = {"SciPy": {"": lambda: stats.fit(scipy, y, bounds)}}
    return Race(lambda: pf.fit(name, y, **options), peers, objective, slack=1 if scipy is stats.nbinom else 1e-2)


workload("weibull", target=20)(partial(one_sample, "weibull", 1_000_000))


@workload("groups", target=10)
def groups(scale, seed):
    generator, count = np.random.default_rng(seed), int(10_000 * scale)
    by = generator.permutation(np.repeat(np.arange(count), 50))
    y = generator.gamma(generator.uniform(0.5, 8, count)[by], generator.uniform(1, 5, count)[by])
    samples = y[np.argsort(by, kind="stable")].reshape(count, 50)  # SciPy is spared the grouping

    def ours():
        return pf.fit("gamma", y, by=by).params.to_numpy()

    def scipy_loop():
        return np.array([stats.gamma.fit(sample, floc=0)[::2] for sample in samples])

    def objective(params):
        return -stats.gamma.logpdf(samples, params[:, :1], scale=params[:, 1:]).sum()

    return Race(ours, {"SciPy": {"in a loop": scipy_loop}}, objective)


@workload("pooled-groups", target=1)
def pooled_groups(scale, seed):
    """The fit and its whole table. No peer learns a prior, so the aim is a time."""
    generator, count = np.random.default_rng(seed), int(100_000 * scale)
    trials = generator.integers(5, 5000, count)
    y = generator.binomial(trials, generator.beta(3, 60, count))

    def ours():
        return pf.fit("binomial", y, trials=trials, by=np.arange(count), prior="learn").table()

    return Race(ours, {}, lambda result: 0, extra={"the aim is under": "1 s"})


for distribution in CONTINUOUS:
    workload(f"{distribution}-100", target=1)(partial(one_sample, distribution, 100))
    if distribution != "weibull":
        workload(f"{distribution}-1m", target=1)(partial(one_sample, distribution, 1_000_000))
for distribution in DISCRETE:
    workload(f"{distribution}-100", target=1)(partial(counts, distribution))
