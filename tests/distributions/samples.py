"""Each distribution as SciPy knows it, and an optimiser that shares nothing with the library."""

import numpy as np
from scipy import optimize, stats

TRIALS = 12

# The true parameters, and SciPy's distribution for any.
MODELS = {
    "bernoulli": ({"p": 0.3}, stats.bernoulli),
    "binomial": ({"p": 0.4}, lambda p: stats.binom(TRIALS, p)),
    "geometric": ({"p": 0.2}, stats.geom),
    "poisson": ({"rate": 6.0}, stats.poisson),
    "negative_binomial": ({"mu": 8.0, "theta": 1.5}, lambda mu, theta: stats.nbinom(theta, theta / (theta + mu))),
    "normal": ({"mu": 3.0, "sigma": 2.0}, stats.norm),
    "lognormal": ({"mu": 1.0, "sigma": 0.6}, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))),
    "uniform": ({"low": 1.0, "high": 6.0}, lambda low, high: stats.uniform(low, high - low)),
    "exponential": ({"rate": 0.4}, lambda rate: stats.expon(scale=1 / rate)),
    "gamma": ({"shape": 2.5, "scale": 3.0}, lambda shape, scale: stats.gamma(shape, scale=scale)),
    "weibull": ({"shape": 1.6, "scale": 7.0}, lambda shape, scale: stats.weibull_min(shape, scale=scale)),
    "beta": ({"a": 2.0, "b": 4.0}, stats.beta),
    "student_t": ({"df": 2.5, "loc": 4.0, "scale": 1.5}, stats.t),
    "gumbel": ({"loc": 5.0, "scale": 2.0}, stats.gumbel_r),
    "laplace": ({"loc": 5.0, "scale": 2.0}, stats.laplace),
    "logistic": ({"loc": 5.0, "scale": 2.0}, stats.logistic),
}
SMOOTH = [name for name in MODELS if name not in ("uniform", "laplace")]


def options(name):
    return {"trials": TRIALS} if name == "binomial" else {}


def draw(name, size=151, seed=0):
    truth, scipy = MODELS[name]
    return scipy(*truth.values()).rvs(size, random_state=np.random.default_rng(seed)).astype(float)


def is_discrete(frozen):
    return isinstance(frozen.dist, stats.rv_discrete)


def log_density(frozen, y):
    return frozen.logpmf(y) if is_discrete(frozen) else frozen.logpdf(y)


def maximise(objective, start):
    def loss(theta):
        with np.errstate(all="ignore"):
            return -np.fmax(objective(*theta), -1e300)

    return optimize.minimize(loss, list(start), method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-11}).x


def slope_and_curvature(objective, theta):
    """Plain central differences, good to about 1e-6 on these well-scaled problems."""
    theta = np.asarray(theta, dtype=float)
    steps = np.diag(2e-4 * np.abs(theta))
    sizes = steps.diagonal()
    slope = np.array([objective(*theta + a / 10) - objective(*theta - a / 10) for a in steps]) / (sizes / 5)
    second = [
        [
            objective(*theta + a + b)
            - objective(*theta + a - b)
            - objective(*theta - a + b)
            + objective(*theta - a - b)
            for a in steps
        ]
        for b in steps
    ]
    return slope, -np.array(second) / (4 * np.outer(sizes, sizes))


def assert_is_peak(fit, objective):
    """The fit is within 1e-5 standard errors of a maximum, and its covariance is the inverse curvature there."""
    slope, curvature = slope_and_curvature(objective, fit.params)
    assert np.linalg.eigvalsh(curvature)[0] > 0
    cov = np.linalg.inv(curvature)
    assert np.sqrt(slope @ cov @ slope) < 1e-5
    scale = np.outer(fit.se, fit.se)
    np.testing.assert_allclose(fit.cov / scale, cov / scale, atol=2e-4)
