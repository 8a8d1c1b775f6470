import gzip

import pytest

from priorfit.errors import InputError

CLEAN = "g,x,y\na,1.5,10\nb,2.25,20\na,-3,45\nc,4,5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
TABLE = {"g": ["a", "b", "a", "c"], "x": [1.5, 2.25, -3, 4], "y": [10, 20, 45, 5]}
SAME_TABLE = {
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Sales, by region\n\n" + CLEAN.replace("g,x", " g ,x"),
    "padded title": "Sales;;\n;;\n" + EUROPEAN,
    "comma in a title above semicolons": "Sales, by region, 2024\n\n" + EUROPEAN,
    "export details": "Author,Finance\nExported,2024-01-31\n\n" + CLEAN,
    "group names": "Who,Measures,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("b,", "\n  \n,,\nb,") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces and quotes": CLEAN.replace(",1.5", ',"1.5"').replace(",", ", "),
    "totals": CLEAN + "Total,,80\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_untidy_forms_give_the_same_table(read, values, form):
    frame = read(SAME_TABLE[form])
    assert {name: values(frame[name]) for name in frame.names} == TABLE


@pytest.mark.parametrize("title", ["", "Sales, 2024\n"])
@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("read", ["small"], indirect=True)
def test_a_decimal_comma_in_every_cell_is_not_the_separator(read, values, title, separator):
    frame = read(title + "x;y\n1,5;2,5\n3,5;-4,5\n".replace(";", separator))
    assert (values(frame["x"]), values(frame["y"])) == ([1.5, 3.5], [2.5, -4.5])


def test_what_was_left_out_is_noted(read):
    title, totals = read("Sales\n" + CLEAN + "Total,,80\n").notes
    assert "Skipped 1 row above the header" in title
    assert "'Total'" in totals


def test_wanted_names_find_the_header_and_its_spelling(read, values):
    frame = read("Author,Finance\nA\u0302ge ,Y\n1,2\n3,4\n", wanted=["Âge", "y", "typo"])
    assert (values(frame["Âge"]), values(frame["y"])) == ([1, 3], [2, 4])


@pytest.mark.parametrize("read", ["small"], indirect=True)
def test_a_level_with_a_wanted_name_is_not_the_header(read):
    assert read("arm,site\ncontrol,a\ntreated,b\ncontrol,c\ntreated,d\n", wanted=["treated"]).length == 4


@pytest.mark.parametrize("read", ["small"], indirect=True)
def test_unnamed_and_numeric_column_names(read):
    assert read(",y\n0,5\n1,6\n").names == ("column_1", "y")
    assert read("land,2019,2020\na,1,2\n").names == ("land", "2019", "2020")
    with pytest.raises(InputError, match=r"no header.*header_row=1"):
        read("1,2\n3,4\n")
    assert read("1,2\n3,4\n", header_row=1).names == ("1", "2")


@pytest.mark.parametrize("row", ["b,2", "b,2,5,20", "b,2,5,", "Source: survey"])
def test_a_ragged_row_is_named_even_far_down(read, row):
    content = "g,x,y\n" + "a,1,2\n" * 300 + f"\n{row}\n" + "a,1,2\n" * 9
    with pytest.raises(InputError, match=r"line 303 has \d cells? .*skip_rows=303"):
        read(content, wanted=["g"])
    assert read(content, skip_rows=303).length == 309


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("read", ["small"], indirect=True)
def test_a_ragged_row_does_not_hide_the_separator(read, separator):
    with pytest.raises(InputError, match="line 3 has 2 cells where the table has 3"):
        read(EUROPEAN.replace("b;", "").replace(";", separator))


@pytest.mark.parametrize("read", ["small"], indirect=True)
def test_one_column_of_decimal_commas_is_not_split(read, values):
    with pytest.raises(InputError, match="separator"):
        read("y\n1,5\n2,5\n3,5\n", wanted=["y"])
    assert values(read("y\n1,5\n2,5\n", separator=";")["y"]) == [1.5, 2.5]


def test_an_open_quote_does_not_swallow_rows(read):
    with pytest.raises(InputError, match="line 303 has a misplaced quote"):
        read("x,g\n" + "1,a\n" * 301 + '2,"b\n3,c\n')


@pytest.mark.parametrize("footer", ["Average,1.19,20", ",4.75,80"])
def test_a_doubtful_last_row_needs_an_option(read, footer):
    with pytest.raises(InputError, match=r"line 6 .*skip_rows=6.*keep_totals"):
        read(CLEAN + footer)
    assert read(CLEAN + footer, keep_totals=True).length == 5


def test_a_level_called_mean_is_data(read):
    assert read("method,y\nmean,1\nmedian,2\nmode,4\nmean,7\n").length == 4
