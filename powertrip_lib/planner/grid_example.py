"""Made-up datacenters on five real grids, with those grids' demand, prices and carbon in 2023."""

import shutil
from pathlib import Path

import pandas as pd

from powertrip_lib.base.downloads import find
from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_csv
from powertrip_lib.base.paths import PROJECT

MADE_UP = PROJECT / "traces" / "calendar_sites.csv"
GRIDS = {
    "California": "US-CAL-CISO",
    "Texas": "US-TEX-ERCO",
    "Virginia": "US-MIDA-PJM",
    "Britain": "GB",
    "Germany": "DE",
}
_FILES = ("grid_demand/demand_mw.csv.gz", "electricity_prices/price_usd_per_mwh.csv.gz")


def grid_sites(folder: Path | str) -> Path:
    """Write the sites of `traces/calendar_sites.csv` to a folder, with real signals in place of the made-up ones.

    A site's spare power follows its grid's headroom: none at the year's peak of demand, and all from its tenth
    percentile down. Germany's demand and Virginia's prices are not among the data, so they are constant.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:  # doctest: +SKIP
    ...     grid_sites(folder).name
    'sites.csv'
    """
    folder, wanted = (
        Path(folder),
        [*_FILES, *(f"carbon_intensity/{grid}_2023_hourly.csv.gz" for grid in GRIDS.values())],
    )
    if lacking := [name for name in wanted if not find(name)]:
        raise InputError(f"The grids' signals need {lacking[0]} under POWERTRIP_DATA; see docs/calendar.md.")
    demand_file, price_file, *carbon_files = (find(name)[0] for name in wanted)

    def by_site(path: Path) -> pd.DataFrame:
        table = pd.read_csv(path, index_col=["time", "region"]).iloc[:, 0].unstack()
        return pd.DataFrame({site: table[grid] for site, grid in GRIDS.items() if grid in table})

    demand_mw, prices = by_site(demand_file), by_site(price_file)
    spare = ((demand_mw.max() - demand_mw) / (demand_mw.max() - demand_mw.quantile(0.1))).clip(0, 1)
    write_csv(folder / "power.csv", spare.round(4).reset_index())
    write_csv(folder / "price.csv", prices.add_suffix(" (USD/MWh)").reset_index())
    sites = pd.read_csv(MADE_UP, comment="#")
    sites["power_trace"] = ["power.csv" * (site in spare) for site in sites.site]
    sites["price_file"] = ["price.csv" * (site in prices) for site in sites.site]
    sites["carbon_file"] = [Path(shutil.copyfile(path, folder / path.name)).name for path in carbon_files]
    write_csv(path := folder / "sites.csv", sites.assign(power=0.8, electricity_usd_per_kwh=0.06))
    return path
