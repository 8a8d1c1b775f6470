"""Time the file reader beside pandas: `python benchmarks/files.py`."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import seconds

import priorfit as pf

ROWS = 1_000_000
FIVE = ["x0", "x1", "k0", "region", "shop"]


def table():
    rng = np.random.default_rng(0)
    levels = {"region": list("NSEW"), "shop": [f"shop {k}" for k in range(2000)], "member": ["yes", "no"]}
    return pl.DataFrame(
        {f"x{k}": rng.normal(size=ROWS).round(4) for k in range(8)}
        | {f"k{k}": rng.integers(0, 10 ** (k + 1), ROWS) for k in range(3)}
        | {name: rng.choice(values, ROWS) for name, values in levels.items()}
        | {"day": np.datetime64("2020-01-01") + rng.integers(0, 1500, ROWS)}
    )


def columns(path, **options):
    frame = pf.read(path, **options)
    return [frame[name] for name in options.get("wanted", frame.names)]


def refused(path):
    with suppress(pf.InputError):
        columns(path, wanted=FIVE)
        raise AssertionError("The stray word was read.")


def main(folder):
    clean, stray, text = folder / "clean.csv", folder / "stray.csv", table().write_csv()
    clean.write_text(text)
    stray.write_text(text + "<5," + text.rsplit("\n", 2)[1].partition(",")[2] + "\n")
    calls = {
        "every column": partial(columns, clean),
        "five columns": partial(columns, clean, wanted=FIVE),
        "five columns, skip_rows": partial(columns, clean, wanted=FIVE, skip_rows=2),
        "the error for a stray word": partial(refused, stray),
        "pandas, every column": partial(pd.read_csv, clean),
    }
    for name, call in calls.items():
        print(f"{name:<28}{min(seconds(call) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
