"""Designs: from formulas and arrays to blocks that offer `X v`, `X' v` and `X' W X`. They know no families."""
