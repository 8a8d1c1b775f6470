"""A sample whose rows lie in parts. The families' formulas are the same: only the sums go to the rows."""
