"""Every kind of table gives the same fit, and bad input a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from regression.builders import assert_same_fit, sample, with_intercept

import priorfit as pf

DATA = sample("poisson", rows=80)
FORMULA = "y ~ x + g + flag + C(k) + np.log(u)"
TABLES = {
    "categories": lambda data: data.astype({"g": "category"}),
    "objects": lambda data: data.astype(object),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow-backed": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars-categories": lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
    "polars-lazy": lambda data: pl.from_pandas(data).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow-chunks": lambda data: pa.concat_tables(map(pa.Table.from_pandas, (data[:30], data[30:]))),
    "arrow-batch": pa.RecordBatch.from_pandas,
    "lists": lambda data: data.to_dict("list"),
    "series": lambda data: data.to_dict("series"),
    "records": lambda data: data.to_dict("records"),
    "structured": lambda data: data.to_records(),
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
def test_a_table_of_any_library_with_missing_values(convert):
    holed = DATA.assign(x=DATA.x.mask(DATA.index == 3), g=DATA.g.mask(DATA.index == 40))
    fit, complete = pf.glm(FORMULA, convert(holed), "poisson"), pf.glm(FORMULA, holed.dropna(), "poisson")
    assert list(fit.params.index) == list(complete.params.index)
    assert_same_fit(fit, complete)
    assert "2 rows" in fit.notes[0]
    assert_allclose(fit.predict(convert(holed)), np.insert(complete.predict(), [3, 39], np.nan))


@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, np.uint64, object])
@pytest.mark.parametrize("order", "CF")
def test_an_array_of_any_type_and_order_is_left_as_it_was(dtype, order):
    whole = np.random.default_rng(0).integers(0, 120, (80, 3))
    x, y = np.array(whole, dtype, order=order), DATA.y.to_numpy()
    x.setflags(write=False)
    fit = pf.glm(x, y)
    assert list(fit.params.index) == ["Intercept", "x0", "x1", "x2"]
    assert_allclose(fit.params, np.linalg.lstsq(with_intercept(whole), y)[0], rtol=1e-9)
    assert_array_equal(x, whole)


def test_a_frame_is_left_as_it_was():
    data = DATA.copy()
    pf.glm("y ~ center(x) * g + I(k**2)", data, "poisson", prior="weak", exposure="u", weights="k").predict(data)
    pd.testing.assert_frame_equal(data, DATA)


@pytest.mark.parametrize(
    ("values", "event"),
    [
        (np.where(DATA.flag, "yes", "no"), "'yes'"),
        (DATA.flag, "True"),
        (pd.Categorical(np.where(DATA.flag, "dead", "well"), ["well", "dead"]), "'dead'"),
    ],
)
def test_the_event_is_the_last_of_two_values(values, event):
    fit = pf.glm("r ~ 1", DATA.assign(r=values), "bernoulli")
    assert_allclose(fit.predict(DATA[:1]), DATA.flag.mean())
    assert f"r = {event}" in fit.summary()


def with_value(name, value):
    return {"data": {**DATA, name: [*DATA[name][:5], value, *DATA[name][6:]]}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_value("y", -1), r"y must not be negative.* row 5 .* -1"),
        (with_value("y", 1.5), r"y must be a whole number.* row 5 .* 1\.5"),
        (with_value("x", np.inf), r"x must be finite.* row 5 .* inf"),
        (with_value("k", 10**400) | {"formula": "y ~ k"}, r"k must be finite.* row 5"),
        (with_value("x", "n/a"), r"row 5 .* 'n/a'"),
        (with_value("u", -2) | {"weights": "u"}, r"u \(the weights\) must not be negative.* row 5 .* -2"),
        (with_value("u", -2) | {"formula": "y ~ np.log(u)"}, r"np\.log\(u\) must be finite.* row 5"),
        ({"family": "gamma"}, rf"y must be positive.* row {DATA.y.argmin()} "),
        ({"formula": "g ~ x", "family": "bernoulli"}, "two values, but it has 3"),
        ({"data": DATA[:0]}, "empty"),
        ({"data": DATA.assign(x=np.nan)}, "No rows are left.* missing value in x"),
        ({"data": {"y": [1, 2, 3], "x": [1, 2]}}, "x has 2 rows, but y has 3"),
        ({"data": {"y": DATA.y, "x": DATA.x[::-1]}}, "same row labels in different orders"),
        ({"data": pd.concat([DATA, DATA.x], axis=1)}, "more than one column named 'x'"),
        ({"weights": [1, 2]}, "weights has 2 rows, but the data has 80"),
        ({"formula": "y ~ flg"}, "Did you mean 'flag'"),
        ({"formula": "y ~ . - flg"}, "Did you mean 'flag'"),
        ({"formula": "y ~ x + y"}, "its response, y, among the terms"),
        ({"formula": "y ~ x + x^2"}, r"I\(x\*\*2\)"),
        ({"formula": "y ~ C(class)"}, "backticks"),
        ({"formula": "y ~ x + offset(u)"}, "offset="),
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"link": "lg"}, "Did you mean 'log'"),
        ({"prior": "week"}, "Did you mean 'weak'"),
        ({"prior": {"xx": pf.Normal(0, 1)}}, "Did you mean 'x'"),
        ({"prior": pf.Normal([0, 1, 2], 1)}, "3 values for 1 column"),
        ({"family": "gaussian", "known": {"sigm": 1}}, "Did you mean 'sigma'"),
        ({"trials": "k"}, "trials belongs to"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(pf.InputError, match=message):
        pf.glm(**{"formula": "y ~ x", "data": DATA, "family": "poisson"} | changes)


def test_a_bad_row_keeps_its_number_after_others_are_dropped():
    with pytest.raises(pf.InputError, match="row 3 "):
        pf.glm("y ~ x", {"y": [1, 2, 0, -1, 4], "x": [None, 1, 2, 3, 4]}, "poisson")


@pytest.mark.parametrize("name", ["Sepal.Length", "\N{MICRO SIGN}g", "`a b c`", "`it's`", "`lambda`", "`m²`"])
def test_an_odd_name_inside_an_expression(name):
    data = DATA[["y", "x", "u"]].rename(columns={"u": name.strip("`"), "x": "a b"})
    fit = pf.glm(f"y ~ I(np.log({name}) + `a b`)", data)
    assert fit.params.index[1] == f"I(np.log({name}) + `a b`)"
    assert_allclose(fit.params, pf.glm("y ~ I(np.log(u) + x)", DATA).params)
    assert list(pf.glm(f"np.log({name}) ~ .", data).params.index) == ["Intercept", "y", "a b"]
