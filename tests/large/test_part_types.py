"""Parts that declare their columns in different ways."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from large.tables import assert_same_fit

import priorfit as pf


@pytest.fixture(params=["in memory", "streamed", "dask"])
def joined(request, tmp_path):
    def joined(parts):
        if request.param == "dask":
            return dd.from_map(lambda part: part, parts, meta=parts[0][:0], enforce_metadata=False)
        for k, part in enumerate(parts):
            part.to_parquet(tmp_path / f"{k}.parquet", index=False)
        return tmp_path / "*.parquet"

    if request.param == "streamed":
        request.getfixturevalue("streaming")
    return joined


def graded(*orders):
    rng = np.random.default_rng(0)
    grades = [pd.Categorical(order * 10, order, ordered=True) for order in orders]
    return [pd.DataFrame({"g": grade, "y": rng.normal(size=len(grade))}) for grade in grades]


def test_levels_that_no_part_declares_in_full_have_no_order(joined):
    parts = graded(["mid", "top"], ["low", "mid"])
    assert_same_fit(pf.glm("y ~ g", joined(parts)), pf.glm("y ~ g", pd.concat(parts)))
    with pytest.raises(pf.InputError, match="needs a declared order"):
        pf.glm("g ~ y", joined(parts), "ordinal")


def test_parts_that_rank_levels_differently_are_named(joined):
    with pytest.raises(pf.InputError, match=r"orders its levels in one way in .*0.*, and in another in .*1"):
        pf.glm("g ~ y", joined(graded(["a", "b", "c"], ["c", "b", "a"])), "ordinal")


@pytest.mark.parametrize("term", ["flag", "I(flag * x)", "C(flag)"])
@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_booleans_with_gaps_are_still_booleans(term, name, is_streamed, table, tmp_path, request):
    if is_streamed:
        request.getfixturevalue("streaming")
    rows = table[["x", "y"]].assign(flag=(table["w"] > 1).astype("boolean").mask(table.index == 900))
    rows.to_csv(tmp_path / "all.csv", index=False)
    rows.to_parquet(tmp_path / "all.parquet")
    assert_same_fit(pf.glm(f"y ~ {term}", tmp_path / name), pf.glm(f"y ~ {term}", rows))


@pytest.mark.parametrize("other", [pd.Timedelta(days=3), pd.Timestamp("2024-01-02", tz="Asia/Tokyo")])
def test_files_whose_times_mean_different_things_are_named(other, table, tmp_path):
    for k, when in enumerate([pd.Timestamp("2024-01-01"), other]):
        table[:9].assign(when=when).to_parquet(tmp_path / f"{k}.parquet")
    with pytest.raises(pf.InputError, match=r"holds dates in .*0\.parquet, but .* in .*1\.parquet"):
        pf.glm("y ~ when", tmp_path / "*.parquet")


def test_a_dask_column_in_another_order_is_refused(table):
    rows = dd.from_pandas(table, npartitions=2)
    with pytest.raises(pf.InputError, match="same row labels in different orders"):
        pf.glm("y ~ x", rows, weights=rows["w"].map_partitions(lambda part: part[::-1]))


@pytest.mark.parametrize(
    "call",
    [
        lambda rows, other: pf.glm("y ~ x", rows, weights=other["w"]),
        lambda rows, other: pf.glm("y ~ x", other, weights=rows["w"]),
        lambda rows, other: pf.glm(rows[["x"]], other["y"]),
        lambda rows, other: pf.glm("y ~ x", rows).robust_se(cluster=other["shop"]),
        lambda rows, other: pf.glm("n ~ x", other, "poisson").predict(rows, exposure=other["years"]),
        lambda rows, other: pf.fit("normal", rows["y"], by=other["shop"]),
        lambda rows, other: pf.fit("normal", other["y"].sort_index(), by=other["shop"]),
    ],
)
def test_a_pandas_column_beside_rows_that_were_sorted_is_refused(call, table):
    shuffled = table[:200].sample(frac=1, random_state=0)
    with pytest.raises(pf.InputError, match="same row labels in different orders"):
        call(dd.from_pandas(shuffled, npartitions=2), shuffled)


def test_labels_that_start_again_in_each_partition_pair_by_position(table):
    rows = dd.from_pandas(table, npartitions=3).reset_index(drop=True)
    assert_same_fit(pf.glm("y ~ x", rows, weights=table["w"]), pf.glm("y ~ x", table, weights="w"))
