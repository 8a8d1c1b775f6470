"""A short run of the manual's coverage simulation."""

import runpy
from itertools import islice
from pathlib import Path

import numpy as np

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage_table.py"))


def test_intervals_cover_on_twenty_rows_where_walds_do_not():
    families, kinds = SIMULATION["FAMILIES"][:8], SIMULATION["KINDS"]
    cells = [(family, kinds[(k + shift) % len(kinds)]) for k, family in enumerate(families) for shift in (0, 3)]
    ours, wald = np.mean([hit for cell in cells for hit in islice(SIMULATION["hits"](*cell, 20), 40)], axis=0)
    assert 0.93 <= ours <= 0.97
    assert wald < 0.9
