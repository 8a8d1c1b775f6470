"""Results for reading: text for a terminal and HTML for a notebook."""
