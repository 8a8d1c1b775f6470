"""A loaded model gives a row one prediction, whatever type its columns come in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import priorfit as pf

RNG = np.random.default_rng(0)
KIND = np.arange(60) % 3
Y = KIND * 5.0 + RNG.normal(size=60)
DOSES, CODES = np.array([0.1, 0.3, 0.7]), 2**60 + np.arange(3)
FLAGS = [True, False, False]
CASES = [
    *(
        (term, DOSES, DOSES.astype("float32"))
        for term in ("I(v <= 0.1)", "I(v == 0.3)", "I(v.isin([0.7]))", "I(v.ge(0.7))", "np.digitize(v, [0.7])")
    ),
    ("pool(v)", ["true", "false", "false"], FLAGS),
    ("I(v == 'TRUE')", ["TRUE", "FALSE", "FALSE"], FLAGS),
    ("v", FLAGS, ["True", "False", "False"]),
    ("pool(v)", CODES, pd.Categorical(CODES)),
    ("pool(v)", CODES, CODES.astype(str)),
    ("pool(v)", ["a", "a ", "b"], ["a", "a ", "b"]),
]


@pytest.mark.parametrize(("term", "trained", "new"), CASES)
def test_another_type(term, trained, new, tmp_path):
    fit = pf.glm(f"y ~ {term}", {"y": Y, "v": np.asarray(trained)[KIND]})
    fit.save(tmp_path / "model.json")
    rows = pd.DataFrame({"v": new})
    rows.to_parquet(tmp_path / "new.parquet")
    for data in (rows, tmp_path / "new.parquet"):
        assert_allclose(pf.load(tmp_path / "model.json").predict(data), fit.predict()[:3])


@pytest.mark.parametrize(
    ("term", "trained", "new"),
    [
        ("I(v.str.startswith('N'))", ["North", "South", "West"], ["north", "South", "West"]),
        ("I(v == 'North')", ["North", "north", "N/A"], ["North", "north", "N/A"]),
    ],
)
def test_a_files_text_is_read_as_the_fit_would_read_it(term, trained, new, tmp_path):
    fit = pf.glm(f"y ~ {term}", {"y": Y, "v": np.asarray(trained)[KIND]})
    fit.save(tmp_path / "model.json")
    pd.DataFrame({"id": [1, 2, 3], "v": new}).to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(pf.load(tmp_path / "model.json").predict(tmp_path / "new.csv"), fit.predict()[:3])
