"""The parts of the file reader. `priorfit.data.files` puts them together.

- Finding the table: `paths`, `layout`, `totals`.
- Reading its cells: `source` and `grid`, with `delimited`, `bulk`, `sheets`, `separator` and `parquet` for each format.
- Typing a column of text: `cells`, with `numerals`, `dates` and `levels`.
"""
