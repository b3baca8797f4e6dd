"""One self-contained HTML page of a folder's figures and tables."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader

from powertrip_lib.paper.claim_wording import committed_card, headlines
from powertrip_lib.paper.manifest import Entries, notices


def report(notebooks: Entries, folders: list[Path]) -> str:
    """The page for a manifest, after the committed verdict. Each picture is from the first folder that has it."""

    def picture(name: str) -> str | None:
        paths = (path for folder in folders if (path := folder / f"{name}.png").is_file())
        return next((base64.b64encode(path.read_bytes()).decode() for path in paths), None)

    outputs = [
        facts | {"name": name, "notebook": notebook, "picture": picture(name)}
        for notebook, entry in notebooks.items()
        for name, facts in entry["outputs"].items()
    ]
    outputs.sort(key=lambda one: (not one["name"].startswith("fig"), one["name"] != "scorecard", one["name"]))
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("report.html.j2")
    verdict = headlines(committed_card("calibrated"))
    return template.render(
        verdict={"columns": list(verdict), "rows": verdict.values.tolist()},
        origins=_origins(notebooks),
        notebooks=notebooks,
        outputs=outputs,
        notices=notices(notebooks),
    )


def _origins(notebooks: Entries) -> list[str]:
    """What was trained for this folder, on what, and what was only drawn from records."""
    by_origin: dict[str, list[str]] = {}
    for name, entry in notebooks.items():
        given = entry["parameters"]
        study = f"the {given['profile']} profile ({given['workload']}, seeds: {len(given['seeds'])})"
        if entry.get("redrawn"):
            origin = f"Drawn from the records of {study}, with no training"
        elif "device" in entry:
            origin = f"Trained here, or taken from this computer's run store, under {study}"
        else:
            origin = "Made with no training, or shown from the committed records as noted below"
        by_origin.setdefault(origin, []).append(name)
    return [f"{origin}: {', '.join(names)}." for origin, names in by_origin.items()]
