"""A notebook's button that plans on an uploaded table, and keeps the table for further plans."""

import re
import tempfile
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

import ipywidgets

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import listed
from powertrip_lib.planner.planning import OPTIONS, Plan, plan
from powertrip_lib.sites.sites_table import read_sites

_FLAG = re.compile(rf"--({'|'.join(OPTIONS).replace('_', '-')})(?![\w-])(?: (\d\w*(?:\.\w+)?|pooled|per_site))?")


class Uploader(ipywidgets.VBox):
    """The last upload belongs to the kernel, not to one button, so running the cell again does not lose it."""

    _folder: ClassVar[tempfile.TemporaryDirectory[str] | None] = None

    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._shown = options, ipywidgets.Output()
        button = ipywidgets.FileUpload(accept=".csv,.tsv,.txt,.xlsx", description="Upload sites")
        button.observe(self._keep, "value")
        super().__init__([button, self._shown])
        self._show()

    @property
    def sites_file(self) -> Path | None:
        """The last table that was uploaded."""
        return next(Path(Uploader._folder.name).iterdir()) if Uploader._folder else None

    def plan(self, otherwise: Path | str | None = None, /, **options: Any) -> Plan:
        """`plan` on the uploaded table, or `otherwise` on this file. Errors name options as Python spells them."""
        if not (path := self.sites_file or otherwise):
            raise InputError("Upload a table of sites first.")
        try:
            return plan(path, **options)
        except InputError as error:
            raise InputError(_FLAG.sub(_keyword, self._short(error))) from None

    def _keep(self, change: dict[str, Any]) -> None:
        """Take a table in place of the last, unless it cannot be read."""
        files: dict[str, Any] = {
            key: Path(name) for key in ("network", "power_trace") if (name := self._options.get(key))
        }
        for file in change["new"]:
            folder, name = tempfile.TemporaryDirectory(), PureWindowsPath(file["name"]).name.strip(".")[-100:]
            (path := Path(folder.name, name or "sites.csv")).write_bytes(file["content"])
            try:
                with warnings.catch_warnings(action="ignore"):
                    read_sites(path, **files, gpus_per_site=self._options.get("gpus_per_site"))
            except InputError as error:
                kept = f" {self.sites_file.name} stays in use." if self.sites_file else ""
                self._display([{"text/plain": str(error).replace(str(path), path.name) + kept}])
                folder.cleanup()
                return
            if Uploader._folder:
                Uploader._folder.cleanup()
            Uploader._folder = folder
        self._show()

    def _show(self) -> None:
        if not self.sites_file:
            return
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                best = self.plan(**self._options)
                data = {"text/plain": repr(best), "text/html": best._repr_html_()}
                if unused := best.problem.table.unused:
                    warnings.warn(f"columns not used: {listed(unused, 12)}.", stacklevel=1)
            except InputError as error:
                data = {"text/plain": str(error)}
        self._display([*({"text/plain": self._short(f"Note: {one.message}")} for one in caught), data])

    def _display(self, each: list[dict[str, str]]) -> None:
        self._shown.outputs = tuple({"output_type": "display_data", "data": one, "metadata": {}} for one in each)

    def _short(self, message: object) -> str:
        path = self.sites_file
        return str(message).replace(str(path), path.name) if path else str(message)


def uploader(**options: Any) -> Uploader:
    """Upload a sites table to see its plan for the job that `options` describe, as `plan` takes them.

    The table stays until the kernel restarts. `.plan(otherwise, **options)` plans on it again, or on the file
    `otherwise` if nothing was uploaded.

    >>> uploader(preset="7b").children[0].description
    'Upload sites'
    """
    return Uploader(options)


def _keyword(flag: re.Match[str]) -> str:
    return flag[1].replace("-", "_") + (f'="{flag[2]}"' if flag[2] else "")
