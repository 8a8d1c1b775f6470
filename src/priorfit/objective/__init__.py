"""What a regression minimises: a loss summed over rows, and its prior resolved to plain arrays."""
