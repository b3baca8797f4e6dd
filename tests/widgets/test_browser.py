"""The widgets in real Chromium, in JupyterLab."""

import shutil
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from powertrip_lib.base.paths import PROJECT
from powertrip_lib.planner.sites_template import EXAMPLE

BIN = Path(sys.executable).parent
pytestmark = pytest.mark.slow


def use_the_explorer(page, folder):
    from playwright.sync_api import expect

    frame = page.frame_locator("iframe[title=Explorer]")
    train, typed = frame.get_by_role("button", name="Train for real"), frame.get_by_label("Update size, U, typed")
    expect(frame.locator("circle.selected")).to_have_count(20)
    frame.get_by_role("slider", name="Update size").press("End")
    expect(frame.get_by_text("One datacenter now wins")).to_be_visible()
    typed.clear()
    typed.press_sequentially("1500 MB\n")  # M and B are JupyterLab's shortcuts too
    train.click()
    expect(frame.get_by_text("seed 0: target reached").first).to_be_attached()
    expect(frame.locator("circle.trained")).to_have_count(1)
    frame.get_by_role("button", name="Save scenario").click()
    expect(frame.locator("#saved")).to_contain_text("scenario-1.yaml")
    assert (folder / "scenario-1.yaml").exists()
    page.screenshot(path=folder / "lab.png")


def test_in_jupyterlab(serve, page, tmp_path):
    shutil.copy(PROJECT / "notebooks" / "explore.ipynb", tmp_path)
    offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    offline += ["--LabApp.extension_manager=readonly", "--ServerApp.ip=127.0.0.1", "--no-browser", "--allow-root"]
    address = serve(BIN / "jupyter-lab", "--IdentityProvider.token=test", *offline)
    page.goto(f"{address}/lab/tree/explore.ipynb?token=test")
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    use_the_explorer(page, tmp_path)


def test_a_workbook_is_uploaded_and_planned_on(serve, page, tmp_path):
    from playwright.sync_api import expect

    cell = nbformat.v4.new_code_cell("from powertrip_lib.planner.upload_button import uploader\nuploader(preset='7b')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "upload.ipynb")
    table = pd.read_csv(EXAMPLE, comment="#").assign(owner="us")
    table.to_excel(tmp_path / "all.xlsx", index=False, startrow=2)
    table.drop(columns="bandwidth_gbps").to_excel(tmp_path / "part.xlsx", index=False)
    page.goto(serve(BIN / "voila", "upload.ipynb", "--no-browser", "--Voila.ip=127.0.0.1"))
    for name, words in (("part.xlsx", "part.xlsx has no column for 'bandwidth'"), ("all.xlsx", "of 12 sites")):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Upload sites").click()
        chooser.value.set_files(tmp_path / name)
        expect(page.locator(".widget-output")).to_contain_text(words)
    expect(page.locator(".widget-output")).to_contain_text("columns not used: owner")
    page.screenshot(path=tmp_path / "upload.png")
