"""ipywidgets over the reports, and the servers that show them."""
