"""Designs: from formulas and arrays to blocks that offer `X v`, `X' v` and `X' W X`. They know no families.

- A formula's text: `formula` gives its terms. `expressions` evaluates them with `operations` and `splines`, `quoting`
  protects odd names, and `allowed` checks a saved expression.
- From data to columns: `predictors` (arrays), `sparse_predictors` and `term_predictors` (frames) build a design. A
  frame's `variables` are multiplied into `pieces` and shifted by `centring`. `layout` holds the columns' names and the
  way back from the solver's coordinates, and `encoders` repeat it all on new rows.
- The products: a `design`, dense or `sparse`, makes each `block` of the `rows`. An `accumulator` adds blocks into a
  `gram`, for which an `operator` stands in if it is too wide. `kernels` and `accurate` hold the inner loops, and
  `moments` measures the columns.
- Several predictors a row: `stacking` names the coefficients, `stacked` has the products and `bend` the curvature.
- Rows in parts: `parted_state` learns the transforms, `survey` the levels and means, and `parted_rows` joins the parts.
"""
