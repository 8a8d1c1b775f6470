"""One HTML page about a fit, for a reader who does not code."""
