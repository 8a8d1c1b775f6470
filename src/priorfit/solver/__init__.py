"""One damped Newton loop, and what surrounds it. Each step of this list calls the next.

1. `estimation` turns a `problem` and its priors into an estimate, with `notes`. `path` does so for many scales.
2. The other unknowns: `learning` climbs the `evidence` by `ascent`, starting from the `spectrum`; `dispersion` and
   `theta` are fixed points, found by `roots`.
3. `mode` finds the coefficients, through `screening` for wide lassos, `succession` along a path, and `multistart` for
   heavy tails.
4. `search` runs one search: `starts` begins it, `rank` and `separation` explain a missing mode, and `jeffreys` adds
   that prior to the loss. The result is an `optimum`, whose last digits come from `refinement`.
5. `newton` is the loop, and `steps` picks its inner step:
   - under a smooth prior, a `factor`: `cholesky`, `dual` for more columns than rows, or `iterative` for the widest;
   - under kinks or bounds, `pivoting`, the `active_set` on its `face`, or `coordinates` for a large sparse support.
   `secants` corrects a curvature that is out of date, and `leverage` reads each row's variance off a factor.
"""
