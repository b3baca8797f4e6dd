"""Writes a figure or a table in each of its formats."""

import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from powertrip_lib.base.files import atomic, file_hash, write_csv, write_text

DPI = 130
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"} | {
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "×": r"$\times$",
    "§": r"\S{}",
    "<": "$<$",
    ">": "$>$",
}


def keep_figure(figure: Figure, table: pd.DataFrame, stem: Path) -> bytes:
    """Close a figure, and write it as PDF and PNG beside its table. The PNG, which is returned, names its table."""
    plt.close(figure)
    write_csv(Path(f"{stem}.csv"), table)
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=DPI, pil_kwargs={"compress_level": 0})
    with atomic(Path(f"{stem}.pdf")) as partial:
        figure.savefig(partial, format="pdf")
    about = PngInfo()
    about.add_text("Title", figure.get_suptitle())
    about.add_text("Description", figure.get_supxlabel())
    about.add_text("Source", file_hash(Path(f"{stem}.csv")))
    small = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)  # a third of the bytes
    with atomic(Path(f"{stem}.png")) as partial:
        small.save(partial, format="png", pnginfo=about)
    return Path(f"{stem}.png").read_bytes()


def write_table(stem: Path, table: pd.DataFrame, shown: pd.DataFrame) -> None:
    """`stem` as CSV, and its form for readers as LaTeX (which needs the booktabs package)."""
    write_csv(Path(f"{stem}.csv"), table)
    write_text(Path(f"{stem}.tex"), latex(shown))


def latex(table: pd.DataFrame) -> str:
    """A tabular environment in which every cell is plain text."""

    def escaped(cell: object) -> str:
        return re.sub(r"[\\~^±αβ×§<>&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), str(cell))

    return table.style.format(escaped).format_index(escaped, axis=1).hide(axis=0).to_latex(hrules=True)
