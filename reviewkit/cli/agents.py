"""Commands that involve a model: agents as candidates, and a model as judge."""

import typer

app = typer.Typer()
