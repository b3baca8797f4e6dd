"""What is committed against its records. Every folder of `figures/` with a manifest is checked."""

import base64
import io
import re

import nbformat
import pandas as pd
import pytest
from PIL import Image

from powertrip_lib import best_k, summarise
from powertrip_lib.base.files import file_hash
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.experiments.result_wording import interval_text, less_or_more
from powertrip_lib.paper.claim_wording import committed_card, headlines
from powertrip_lib.paper.manifest import read_manifest

FIGURES, NOTEBOOKS = PROJECT / "figures", PROJECT / "notebooks"
FOLDERS = [
    path.parent for path in sorted(FIGURES.glob("*/manifest.json")) if path.parent.name not in ("smoke", "custom")
]
ENTRIES = [(folder.name, name) for folder in FOLDERS for name in read_manifest(folder)]


def stamp(png):
    """A picture's title and caption, without their layout, and the hash of the table that it was drawn from."""
    info = Image.open(io.BytesIO(png)).info
    return re.sub(r"[\s\\]", "", f"{info['Title']}|{info['Description']}"), info["Source"]


def words(html):
    return re.sub(r"<style.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL).split()


def assert_shows(cell, fresh):
    """A committed cell's outputs are its `fresh` ones. A picture may be of the committed table, to its last digit."""
    kept = [output.data for output in cell.outputs]
    assert len(kept) == len(fresh), cell.source
    for old, new in zip(kept, fresh, strict=True):
        if "image/png" in old:
            (text, source), (fresh_text, fresh_source) = stamp(base64.b64decode(old["image/png"])), stamp(new.data)
            tables = [
                folder / f"{name}.csv"
                for folder in FOLDERS
                for entry in read_manifest(folder).values()
                for name, facts in entry["outputs"].items()
                if facts["title"] == new.alt
                and facts["caption"] in Image.open(io.BytesIO(new.data)).info["Description"]
            ]
            assert (text, source in {fresh_source, *map(file_hash, tables)}) == (fresh_text, True)
        elif "text/markdown" in old:
            assert old["text/markdown"] == new.data
        else:
            assert words(old["text/html"]) == words(new._repr_html_())


@pytest.mark.slow
@pytest.mark.parametrize(("profile", "name"), ENTRIES)
def test_tables_pictures_and_outputs_follow_from_the_records(profile, name, run_cells, tmp_path, fresh_cache):
    folder, path = FIGURES / profile, NOTEBOOKS / f"{name}.ipynb"
    shown = run_cells(path, profile=profile, records=folder, out=tmp_path)
    outputs = read_manifest(folder)[name]["outputs"]
    assert read_manifest(tmp_path)[name]["outputs"] == outputs
    for output, facts in outputs.items():
        kept, fresh = (pd.read_csv(place / f"{output}.csv").round({"loss": 3}) for place in (folder, tmp_path))
        pd.testing.assert_frame_equal(kept, fresh, rtol=1e-6, atol=1e-8, obj=output)
        if "rows" in facts:
            assert (folder / f"{output}.tex").read_bytes() == (tmp_path / f"{output}.tex").read_bytes()
        else:
            text, _ = stamp((tmp_path / f"{output}.png").read_bytes())
            assert stamp((folder / f"{output}.png").read_bytes()) == (text, file_hash(folder / f"{output}.csv"))
    assert not (fresh_cache / "runs").exists()

    parameters, *cells = (cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    if f'profile = "{profile}"' in parameters.source:
        for cell, fresh in zip(cells, shown, strict=True):
            if not cell.source.startswith("widgets."):
                assert_shows(cell, fresh)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_no_figure_or_table_is_left_over(folder):
    listed = {name for entry in read_manifest(folder).values() for name in entry["outputs"]}
    assert {path.stem for end in ("png", "csv", "tex") for path in folder.glob(f"*.{end}")} == listed


def test_figure_8_has_its_valley():
    runs = pd.read_csv(FIGURES / "quick" / "fig08_valley.csv")
    mean_s = summarise(runs).set_index("policy").mean_s
    assert mean_s.iloc[0] > mean_s[f"static:k={best_k(runs)}"] < mean_s.iloc[-1]


def what_we_found():
    readme = (PROJECT / "README.md").read_text(encoding="utf-8")
    return readme.partition("## What we found")[2].partition("\n## ")[0].splitlines()


def test_the_readmes_table_is_the_calibrated_scorecards():
    """The test above holds that scorecard to the records."""
    heading, _, *rows = (line.strip("| ").split(" | ") for line in what_we_found() if line.startswith("|"))
    table = headlines(committed_card("calibrated"))
    assert [heading, *rows] == [list(table), *table.astype(str).values.tolist()]
    assert "not tested" not in set(table.Verdict)


def test_every_number_beside_that_table_comes_from_the_records():
    prose = " ".join(line.strip() for line in what_we_found() if not line.startswith("|"))
    text = re.sub(r"\]\(.*?\)|Algorithm 1", "", prose)
    default = committed_card("full").set_index("headline").loc["PowerTrip beats the best fixed number"]
    others = pd.read_csv(FIGURES / "calibrated" / "worlds_savings.csv").query("world != 'calibrated'").saving
    for phrase in (
        f"{less_or_more(default['mean'])} time ({interval_text(default.low, default.high)})",
        f"from {less_or_more(others.max())} time to {less_or_more(others.min())}",
    ):
        assert phrase in text
        text = text.replace(phrase, "")
    assert re.findall(r"\S*\d\S*", text) == []
