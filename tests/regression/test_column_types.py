"""The same values give the same model and the same predictions, whatever type or name a column comes in."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from regression.builders import sample

import priorfit as pf

DATA = sample(rows=80)
MONTHS = ["2020-01-01", "2020-02-01", "2020-03-01"]
TYPES_OF_DATES = {
    "text": lambda text: text,
    "datetime": pd.to_datetime,
    "date": lambda text: [datetime.date.fromisoformat(day) for day in text],
    "category": lambda text: pd.Categorical(pd.to_datetime(text)),
}


def test_columns_named_by_numbers_are_not_taken_for_the_intercept():
    x = DATA[["x", "z", "u"]].to_numpy()
    expected = pf.glm(x, DATA.y).params.to_numpy()
    for formula in ("y ~ .", "y ~ `0` + `1` + `2`"):
        params = pf.glm(formula, pd.DataFrame(x).assign(y=DATA.y)).params
        assert list(params.index) == ["Intercept", "0", "1", "2"]
        assert_allclose(params, expected)
    assert list(pf.glm("`1` ~ . - 1", pd.DataFrame(x)).params.index) == ["0", "2"]


def test_a_column_with_no_name_is_refused():
    with pytest.raises(pf.InputError, match="no name"):
        pf.glm(DATA[["x", "z"]].set_axis(["", "z"], axis=1), DATA.y)


@pytest.mark.parametrize("trained", TYPES_OF_DATES.values(), ids=TYPES_OF_DATES)
def test_dates_are_the_same_levels_in_any_type(trained, tmp_path):
    months = np.array(MONTHS)[np.arange(90) % 3].tolist()
    fit = pf.glm("y ~ pool(m)", {"m": trained(months), "y": np.arange(90) % 3 + np.sin(np.arange(90)) / 100})
    assert list(fit.params.index[1:]) == [f"pool(m)[{month}]" for month in MONTHS]
    for convert in TYPES_OF_DATES.values():
        assert_allclose(fit.predict({"m": convert(MONTHS)}), [0, 1, 2], atol=0.01)
    (tmp_path / "new.csv").write_text("k,m\n1,01.03.2020\n")
    assert_allclose(fit.predict(tmp_path / "new.csv"), [2], atol=0.01)


def test_dates_as_a_quantity(tmp_path):
    days = np.arange(40)
    data = {"t": np.datetime64("2020-01-01") + days, "y": 2.0 * days + 5 * (days >= 31)}
    pf.glm("y ~ t + I(t >= '2020-02-01')", data).save(tmp_path / "model.json")
    fit = pf.load(tmp_path / "model.json")
    for convert in TYPES_OF_DATES.values():
        assert_allclose(fit.predict({"t": convert(MONTHS)}), [0, 67, 125], atol=1e-6)
    with pytest.raises(pf.InputError, match=r"be a date.*'soon'"):
        fit.predict({"t": ["soon"]})
    with pytest.raises(pf.InputError, match=r"be a date.*43831"):
        fit.predict({"t": [43831]})
    with pytest.raises(pf.InputError, match="holds dates"):
        pf.glm("y ~ x", DATA).predict({"x": pd.to_datetime(MONTHS)})


def test_a_level_is_the_same_in_single_precision_and_as_text():
    fit = pf.glm("y ~ pool(dose)", {"dose": DATA.k / 10, "y": DATA.y + DATA.k})
    assert_allclose(fit.predict({"dose": np.float32([0.1, 0.2])}), fit.predict({"dose": [0.1, 0.2]}))
    fit = pf.glm("y ~ pool(band)", DATA.assign(band=pd.cut(DATA.x, [-1, 0, 1])))
    assert_allclose(fit.predict({"band": ["(0, 1]"]}), fit.params["Intercept"] + fit.params["pool(band)[(0, 1]]"])


@pytest.mark.parametrize("make", [lambda columns: pd.DataFrame(columns, dtype=object).convert_dtypes(), pl.DataFrame])
def test_a_missing_value_renames_no_level(make):
    columns = {"y": DATA.y.tolist(), "k": [None, *DATA.k[1:].tolist()], "flag": [None, *DATA.flag[1:].tolist()]}
    formula = "y ~ C(k) + C(flag) + I(~flag & (k > 2))"
    pd.testing.assert_series_equal(pf.glm(formula, make(columns)).params, pf.glm(formula, DATA[1:]).params)
    with pytest.raises(pf.InputError, match="Make it text"):
        pf.glm("y ~ C(k)", make(columns | {"k": [k and 2**60 + k for k in columns["k"]]}))


@pytest.mark.parametrize("term", ["I(~flag)", "I(-flag)", "np.add(flag, flag)", "np.exp(flag)", "I(flag | (x > 2))"])
def test_booleans_are_zero_and_one_in_any_expression(term):
    means = DATA.groupby("flag").y.mean().to_numpy()
    for trained in (DATA.flag, 1 * DATA.flag):
        fit = pf.glm(f"y ~ {term}", DATA.assign(flag=trained))
        for new in ([False, True], [0, 1], [False, True, None]):
            assert_allclose(fit.predict({"flag": new, "x": 0})[:2], means)


def test_a_comparison_keeps_the_training_order_of_the_levels(tmp_path):
    data = pl.from_pandas(DATA).with_columns(pl.col("g").cast(pl.Enum(["c", "unused", "a", "b"])))
    fit = pf.glm("y ~ I(g >= 'a')", data)
    fit.save(tmp_path / "model.json")
    low, high = DATA.y[DATA.g == "c"].mean(), DATA.y[DATA.g != "c"].mean()
    for model in (fit, pf.load(tmp_path / "model.json")):
        for new in (["b", "c"], pd.Categorical(["b", "c"], ["a", "b", "c"], ordered=True)):
            assert_allclose(model.predict({"g": new}), [high, low])


def test_comparisons_across_columns_and_types():
    data = DATA.assign(other=np.where(DATA.flag, "a", "z"))
    assert_allclose(pf.glm("y ~ I(g == other)", data).params, pf.glm(data.g == data.other, data.y).params)
    with pytest.raises(pf.InputError, match="compares numbers with the text '1'"):
        pf.glm("y ~ I(k == '1')", DATA, prior="weak")


def test_a_row_of_a_frame_is_matched_by_name():
    row = DATA.iloc[3][["z", "g", "x"]]
    for fit in (pf.glm("y ~ x + g + z", DATA), pf.glm(DATA[["x", "g", "z"]], DATA.y)):
        assert_allclose(fit.predict(row), fit.predict()[3:4])


def test_a_shuffled_series_is_never_paired_by_position():
    shuffled = DATA.sample(frac=1, random_state=0)
    for data in (DATA, dict(DATA)):
        with pytest.raises(pf.InputError, match="different orders"):
            pf.glm("y ~ x", data, weights=shuffled.u)
        with pytest.raises(pf.InputError, match="different orders"):
            pf.glm("y ~ x", data).robust_se(cluster=shuffled.g)
