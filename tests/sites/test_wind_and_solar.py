import papermill
import pytest

from powertrip_lib import InputError, Scenario
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.experiments.world_building import build_world

OFFICIAL = {
    "generators.csv": "DUID,NODE,FUEL_TYPE,REG_CAP\nSUN,1.0,Solar,50\n"
    "COAL,1.0,Black coal,700\nWIND,2.0,Wind,100\nNEW,2.0,Wind,9",
    "network_nodes.csv": "NODE_ID,LATITUDE,LONGITUDE\n1,-33.87,151.21\n2,-34.87,151.21",
    "signals_dispatch.csv": "SETTLEMENTDATE,COAL,WIND,SUN,NEW\n"
    "2017-06-01 00:30:00,600,-1,10,0\n2017-06-01 01:00:00,600,40,51,0",
}
FARMS = Scenario(power="wind_and_solar", start_hour=0)


def serve(mirror, files):
    (folder := mirror.root / "wind_and_solar").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)


def test_the_official_files_give_a_site_for_each_farm_that_ran(mirror):
    serve(mirror, OFFICIAL)
    world = build_world(FARMS, 0)
    assert world.sites.names == ("SUN", "WIND")
    assert world.sites.distance_m == pytest.approx([0, 111_195], abs=1)  # a degree of latitude
    assert (world.power.at(1799).tolist(), world.power.at(1800).tolist()) == ([0.2, 0], [1, 0.4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!doctype html>", "not text"),
        (OFFICIAL["signals_dispatch.csv"].replace("01:00", "02:00"), "half hour is missing"),
    ],
)
def test_a_wrong_file_is_refused(mirror, text, message):
    serve(mirror, OFFICIAL | {"signals_dispatch.csv": text})
    with pytest.raises(InputError, match=message):
        build_world(FARMS, 0)


def test_by_default_a_run_begins_just_before_a_sunset(real_data):
    real_data("wind_and_solar")
    world = build_world(Scenario(power="wind_and_solar"), 0)
    broken_hill = world.sites.names.index("BROKENH1")
    assert len(world.sites) == 27
    assert [world.power.at(time_s)[broken_hill] for time_s in (0, 80)] == pytest.approx([4.7 / 53, 0])


@pytest.mark.slow
def test_the_notebook_runs_on_the_download(mirror, tmp_path):
    hours = [
        f"2017-06-{1 + n // 48:02} {n // 2 % 24:02}:{n % 2 * 30:02}:00,600,40,{50 * (n % 48 < 24)},0" for n in range(96)
    ]
    serve(mirror, OFFICIAL | {"signals_dispatch.csv": "\n".join(["SETTLEMENTDATE,COAL,WIND,SUN,NEW", *hours])})
    given = {"seeds": [0], "k": 2, "max_rounds": 2}
    done = papermill.execute_notebook(PROJECT / "notebooks" / "not_waiting.ipynb", None, given, cwd=tmp_path)
    assert "The least time is that of" in done.cells[-2].outputs[0].data["text/markdown"]
