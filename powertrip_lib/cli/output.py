"""Tables for the terminal."""

import sys

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(table: pd.DataFrame, caption: str = "") -> None:
    """Print a table of text. Nothing in it is read as markup, and nothing is cut short."""
    shown = Table(box=None, header_style="bold", pad_edge=False)
    for name in table.columns:
        shown.add_column(Text(str(name)), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(shown)
    if caption:
        print(f"\n{caption}")
