"""Tables that come in parts, of which only a few are in memory at once.

- Where the parts are kept: `parts` is the interface, `spill` a temporary file, and `cluster` Dask's workers.
- Where they come from: `frames` is the interface, and `files` and `collections` (Dask's) are the two sources.
  `blame` names a file that Dask cannot read.
- A file's columns: `stored` keeps one, and `cells` types one of text.
- What is learned from all of them: `tally` for levels, and `quantiles`.
"""
