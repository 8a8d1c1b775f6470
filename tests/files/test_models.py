"""Files as a model reads them."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import priorfit as pf


def coded(codes):
    return "g;y;z\n" + "".join(f"{code};{k + shift};0,5\n" for shift in (0, 2) for k, code in enumerate(codes))


@pytest.mark.parametrize(
    ("codes", "levels"),
    [
        (["1", "2", "10"], [1, 2, 10]),
        (["0,5", "2", "10"], [0.5, 2.0, 10.0]),
        (["01", "02", "10"], ["01", "02", "10"]),
        (["007", "07", "7"], ["007", "07", "7"]),
        (["1,1", "1,10", "1,2"], ["1,1", "1,10", "1,2"]),
        (["1", "2", "4a"], ["1", "2", "4a"]),
        (["1E5", "2E1", "300"], ["1E5", "2E1", "300"]),
        (["FALSE", "TRUE"], [False, True]),
    ],
)
def test_codes_keep_their_spelling_and_numbers_their_order(codes, levels, read):
    fit = pf.glm("y ~ 0 + C(g)", read(coded(codes)))
    assert fit.params.to_dict() == pytest.approx({f"C(g)[{level}]": k + 1 for k, level in enumerate(levels)})
    assert list(fit.params) == sorted(fit.params)
    assert_allclose(fit.predict(read(coded(codes[-1:]), "new.csv")), len(codes))


def test_a_column_that_is_also_a_quantity_is_read_as_numbers(read):
    fit = pf.glm("y ~ g + C(g)", read(coded(["01", "02", "10"])), prior="weak")
    assert list(fit.params.index) == ["Intercept", "g", "C(g)[T.2]", "C(g)[T.10]"]


def test_an_untidy_export_gives_the_fit_of_the_clean_table(tmp_path, read):
    clean = pd.DataFrame({"Größe cm": [1.5, 2, 3.25, 4, 1200.5], "g": list("ababa"), "y": [2, 3, 7, 1, 5]})
    lines = ["\ufeffExport;;", "", "Größe cm ;g;Y", "1,5;a;2", "2; b;3", ";;", '3,25;"a";7', "4;b ;1", "1.200,5;A;5"]
    read("\r\n".join([*lines, "n/a;b;9"]))
    formula = "y ~ `Größe cm` + g"
    pd.testing.assert_series_equal(pf.glm(formula, tmp_path / "data.csv").params, pf.glm(formula, clean).params)


def test_skipped_rows_leave_awkward_cells_and_line_numbers_intact(read, values):
    content = 'g,x\nname,cm\n"a\tb",1\n"c\r\nd",2\n"5"" pipe",3\ne,oops\nSource: a survey\n'
    frame = read(content, skip_rows=[2, 8])
    assert values(frame["g"]) == ["a\tb", "c\r\nd", '5" pipe', "e"]
    with pytest.raises(pf.InputError, match="'oops' in line 7"):
        frame["x"]


def test_a_long_column_of_distinct_cells(tmp_path, values):
    cells = [f"{k}.25" for k in range(80_000)]
    (path := tmp_path / "long.csv").write_text("x,y\n" + "".join(f"${cell},{cell}\n" for cell in cells) + "$1,<5\n")
    frame = pf.read(path)
    assert values(frame["x"]) == [*map(float, cells), 1]
    with pytest.raises(pf.InputError, match="'<5' in line 80002"):
        frame["y"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_two_stray_quotes_in_an_unused_column_do_not_swallow_the_rows_between(newline, read):
    lines = ["x,g", *["1,a"] * 300, '2,"b', "3,c", '4,"d', "5,e", ""]
    with pytest.raises(pf.InputError, match="misplaced quote"):
        read(newline.join(lines), wanted="x")
