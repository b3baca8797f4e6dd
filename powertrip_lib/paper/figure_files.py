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
from powertrip_lib.experiments.result_wording import readable_summary, saving_text
from powertrip_lib.experiments.statistics import paired, settings_of, summarise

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


def latex_table(runs: pd.DataFrame, baseline: str | None = None) -> str:
    r"""A comparison or a sweep as a LaTeX table (for booktabs), with each policy's saving against any `baseline`.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> print(latex_table(runs, baseline="static:k=3").splitlines()[2])
    policy & reached & time-to-accuracy & rounds & last k & accuracy & against static:k=3 \\
    """
    shown = readable_summary(runs)
    if baseline and not (pairs := paired(runs, baseline)).empty:
        keys = [*settings_of(runs), "policy"]
        texts = pairs[keys].assign(text=pairs.apply(saving_text, axis=1))
        shown[f"against {baseline}"] = summarise(runs).merge(texts, how="left", on=keys).text.fillna("")
    return latex(shown)


def latex(table: pd.DataFrame) -> str:
    """A tabular environment in which every cell is plain text."""

    def escaped(cell: object) -> str:
        return re.sub(r"[\\~^±αβ×§<>&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), str(cell))

    return table.style.format(escaped).format_index(escaped, axis=1).hide(axis=0).to_latex(hrules=True)
