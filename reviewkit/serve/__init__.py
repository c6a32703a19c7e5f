"""The JupyterLab and Voila servers."""
