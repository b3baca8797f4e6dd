"""Files in the shapes that services and tools publish, through the readers that users call."""

import json
import logging
import warnings
from datetime import UTC, datetime

import openpyxl
import pytest

from powertrip_lib import InputError, Scenario, plan
from powertrip_lib.cluster.scheduler.job_trace import read_job_trace
from powertrip_lib.core.policies import as_policy
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.sites.power_trace import read_power_trace
from powertrip_lib.sites.site_tariffs import read_carbon
from powertrip_lib.sites.sites_table import read_sites

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LINK = "distance_km,bandwidth_gbps"
JOB = {"update_size": "1GB", "compute_time": "8s", "critical_sites": 5}


@pytest.fixture
def save(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("header", "cell", "utc"),
    [
        ("time (CET/CEST)", "2025-01-13 12:00", (2025, 1, 13, 11)),
        ("time (CET/CEST)", "2025-07-13 12:00", (2025, 7, 13, 10)),
        ("MTU (CET/CEST)", "13.07.2025 12:00 - 13.07.2025 13:00", (2025, 7, 13, 10)),
        ("time_cet", "2025-01-13 12:00", (2025, 1, 13, 11)),
        ("Datetime (America/New_York)", "2025-07-13 12:00", (2025, 7, 13, 16)),
        ("timestamp [PT]", "2025-01-13 12:00", (2025, 1, 13, 20)),
        ("time (UTC+5:30)", "2025-01-13 12:00", (2025, 1, 13, 6, 30)),
        ("time (UTC-8)", "2025-01-13 12:00", (2025, 1, 13, 20)),
        ("time (AEST)", "2025-01-13 12:00", (2025, 1, 13, 2)),
        ("time (JST)", "45670.5", (2025, 1, 13, 3)),
        ("time (CET/CEST)", "2025-01-13T12:00Z", (2025, 1, 13, 12)),
        ("date,time (EET)", "2025-01-13,12:00", (2025, 1, 13, 10)),
        ("time,timezone", "2025-01-13 12:00,Asia/Tokyo", (2025, 1, 13, 3)),
        ("Datetime (Local),Datetime (UTC)", "2025-01-13 12:00,2025-01-13 09:00", (2025, 1, 13, 9)),
    ],
)
def test_a_zone_in_the_header(save, header, cell, utc):
    assert read_carbon(save(f"{header},carbon_g_per_kwh\n{cell},5\n"))[""].to_dict() == {at(*utc): 5}


@pytest.mark.parametrize("header", ["time (CET)", "time (IST)", "time (EST)", "time (NZDT)"])
def test_a_zone_in_doubt_is_asked_for(save, header):
    with pytest.raises(InputError, match="Europe/Oslo"):
        read_carbon(save(f"{header},carbon_g_per_kwh\n2025-07-13 12:00,5\n"))


def test_autumns_hour_comes_twice_for_each_site(save):
    rows = "".join(f"2024-10-27 0{hour}:00,{site},0.{n}\n" for n, hour in enumerate((1, 2, 2, 3)) for site in "ab")
    found = read_power_trace(save("time (CET/CEST),site,value\n" + rows), ["a", "b"], True).readings
    assert found["b"].to_dict() == {at(2024, 10, 26, 23) + 3600 * n: n / 10 for n in range(4)}


@pytest.mark.parametrize(
    "header", ["Hill (MW),Hill 2 (MW)", "hill_mw,hill_2_mw", "power_Hill [MW],Hill 2 power (MW)", "Hill,Hill 2\n,MW,MW"]
)
def test_a_column_for_each_site(save, header):
    path = save(f"time,{header}\n2025-03-04T00:00Z,0.75,0.25\n2025-03-04T00:30Z,0.5,-0.1\n")
    with pytest.warns(UserWarning, match="below zero count as no spare power; there are 1"):
        trace = read_power_trace(path, ["Hill", "Hill 2"], True)
    assert {name: one.tolist() for name, one in trace.readings.items()} == {"Hill": [75e4, 5e5], "Hill 2": [25e4, 0]}


def test_a_column_of_no_site_is_named(save):
    with pytest.warns(UserWarning, match="name no site asked for: Cost"):
        assert list(read_power_trace(save("hour,Hill,Cost\n0,1,1\n1,1,1\n"), ["Hill", "Coast"], True).readings) == [
            "Hill"
        ]


def test_carbon_may_have_a_column_for_each_site(save):
    save("time,Hill (g/kWh),Coast (g/kWh)\n2025-03-03 00:00,100,1\n2025-03-03 00:30,500,3\n", "carbon.csv")
    path = save(f"site,power,gpus,{LINK},carbon_file\nHill,1,100,10,10,carbon.csv\nCoast,0,1,1,1,carbon.csv\n")
    carbon = read_sites(path).tariffs.carbon
    assert (carbon.at(0).tolist(), carbon.at(1800).tolist()) == ([100, 1], [500, 3])


@pytest.mark.parametrize(
    ("header", "cells", "grams"),
    [
        ("timestamp,MOER (lbs/MWh)", "1000", 453.59237),
        ("timestamp,MOER,MOER version", "1000,3.2", 453.59237),
        ("point_time,value,units", "1000,lbs_co2_per_mwh", 453.59237),
        ("datetime,carbonIntensity", "302", 302),
        ("from,forecast,actual,index", "170,166,moderate", 166),
        ("Datetime (UTC),Forecast Carbon Intensity (gCO2/kWh),Actual Carbon Intensity (gCO2/kWh)", "170,166", 166),
    ],
)
def test_carbon_services(save, header, cells, grams):
    warnings.filterwarnings("ignore", ".*has no unit")
    assert read_carbon(save(f"{header}\n2025-01-13T00:00Z,{cells}\n"))[""].tolist() == pytest.approx([grams])


@pytest.mark.parametrize("place", ["53.25 N,6.5 W", "53°15'N,6°30'W", "N53.25,W6.5", "53.25° N,-6.5", "53.25,6.5°w"])
def test_coordinates_with_letters(save, place):
    table = read_sites(save(f"site,power,lat,lon,bandwidth_gbps\na,1,{place},1\n"))
    assert table.geography.links("54.25 N, 6.5 W").distance_m.tolist() == pytest.approx([111_195], rel=1e-5)


@pytest.mark.parametrize(
    ("header", "cell"), [("gpu_eur_per_hour", "2"), ("GPU price (€/h)", "2"), ("gpu price", "2 €")]
)
def test_prices_keep_their_currency(save, header, cell):
    best = plan(save(f"site,power,gpus,{LINK},{header}\na,1,100,10,10,{cell}\n"), preset="1b")
    found = json.loads(best.to_json())
    assert (found["currency"], found["cost_usd"]) == ("EUR", None)
    assert found["cost_eur"] == pytest.approx(200 * found["time_s"] / 3600)
    assert ("EUR" in repr(best), "USD" in repr(best)) == (True, False)


@pytest.mark.parametrize(
    "rest",
    [
        "gpu price\na,1,1,1,1,€2\nb,1,1,1,1,$2",
        "gpu_usd_per_hour\na,1,1,1,1,2 EUR",
        "gpu_eur_per_hour,electricity (£/kWh)\na,1,1,1,1,2,0.1",
        "gpu_eur_per_hour,egress_usd_per_gb\na,1,1,1,1,2,0.1",
        "gpu price,currency\na,1,1,1,1,2,EUR\nb,1,1,1,1,2,CHF",
    ],
)
def test_two_currencies_are_never_added(save, rest):
    with pytest.raises(InputError, match="cannot be added to"):
        read_sites(save(f"site,power,gpus,{LINK},{rest}\n"))


def test_a_workbooks_currency_format_counts(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["site", "power", "gpus", *LINK.split(","), "gpu price"])
    book.active.append(["a", 1, 1, 1, 1, 2.5])
    book.active["F2"].number_format = "#,##0.00 [$€-407]"
    book.save(tmp_path / "a.xlsx")
    table = read_sites(tmp_path / "a.xlsx")
    assert (table.currency, table.tariffs.gpu_usd_per_h.tolist()) == ("EUR", [2.5])


@pytest.mark.parametrize(
    "text",
    [
        "src_region,dst_region,rtt_ms\nnorth,south,100\n",
        "rtt (ms),north,south\nnorth,0,100\nsouth,100,0\n",
        ";North;South\nnorth;;100,0 ms\nsouth;100,0 ms;\n",
    ],
)
def test_a_network_of_round_trips_alone(save, tmp_path, text):
    save(text, "rtt.csv")
    save("src_region,dst_region,throughput_gbps\n", "throughput.csv")
    path = save("site,power,region,bandwidth_gbps\nHill,1,north,10\nCoast,1,south,10\n")
    assert plan(path, network=tmp_path, **JOB).round_s == pytest.approx(8 + 0.8 + 0.05)


def test_skyplanes_throughput(save, tmp_path):
    warnings.filterwarnings("ignore", ".*(Skyplane|left out)")
    header = "src_region,src_tier,dst_region,dst_tier,throughput_sent,throughput_recieved,success\n"
    rows = "e,PREMIUM,hub,PREMIUM,4.2e9,4e9,True\ne,STANDARD,hub,PREMIUM,2e9,1e9,True\ne,PREMIUM,hub,PREMIUM,,,False\n"
    save(header + rows, "throughput.csv")
    table = read_sites(save("site,power,region,rtt_ms\nEast,1,e,50\n"), network=tmp_path)
    assert table.geography.links("hub").bandwidth_bps.tolist() == [4e9]


@pytest.mark.parametrize(
    "text",
    [
        "JobID|Submit|Elapsed|AllocTRES\n11|2025-03-04T10:00:00|01:00:00|cpu=8,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=9\n"
        "11.batch|2025-03-04T10:00:00|01:00:00|gres/gpu=4\n12|2025-03-04T10:10:00|00:20:00|cpu=2\n"
        "13_1|2025-03-04T10:30:00|1-02:00:00|gres/gpu:a100=1,gres/gpu:v100=1\n",
        "JobID Submit  Start   End AllocGRES\n----- ------ ------ ----- ---------\n"
        "11         0     10  3610 gpu:4\n12         5   None  None gpu:1\n13      1800   2000 95600 gpu:a1:2\n",
        "job_id,gpu_num,cpu_num,submit_time,end_time,duration\n1,4,8,2020-05-01 00:00:00,,3600\n"
        "2,0,8,2020-05-01 00:10:00,,5\n3,1,8,2020-05-01 00:10:00,,0\n4,2,8,2020-05-01 00:30:00,,93600\n",
        "job_name,inst_num,start_time,end_time,plan_gpu\na,2,100,3700,200\nb,1,5,9,\nc,2,1900,95500,50\n",
        "name,num_gpu,creation_time,deletion_time,scheduled_time\na,4,0,3609,9\nb,1,5,9,\nc,2,1800,95400,1800\n",
    ],
    ids=["sacct", "sacct aligned", "Helios", "Alibaba 2020", "Alibaba 2023"],
)
def test_published_job_traces(save, text):
    with pytest.warns(UserWarning, match="left out|arrives at"):
        jobs = read_job_trace(save(text), ())
    assert jobs[["submit_s", "duration_s", "gpus"]].to_numpy().tolist() == [[0, 3600, 4], [1800, 93_600, 2]]


def test_a_reader_says_what_it_read(save, caplog):
    with caplog.at_level(logging.INFO, "powertrip_lib.read"):
        read_carbon(save("time (CET/CEST),carbon (lbs/MWh),notes\n2025-01-13 12:00,5,\n"))
    assert (
        "times in Europe/Brussels, time (CET/CEST), carbon (lbs/MWh) in lbs/MWh; columns not used: notes" in caplog.text
    )


def test_centralized_gives_each_site_a_share_of_its_own_gpus(save):
    scenario = Scenario(sites_file=save(f"site,power,gpus,{LINK}\na,1,1000,1,1\nb,1,100,1,1\n"))
    world = as_policy("centralized:power=0.5").arrange(build_world(scenario, 0))
    assert world.power.at(0).tolist() == pytest.approx([0.5, 0.05])


@pytest.mark.parametrize("corner", ["USD/GB", "per GB"])
@pytest.mark.parametrize("region", ["europe-west1", "eur4", "euro-hub", "saudi-1"])
def test_the_name_of_a_region_is_no_currency(save, tmp_path, corner, region):
    save(f"{corner},us-east1,{region}\nus-east1,0,0.04\n{region},0.06,0", "egress_price.csv")
    table = save(f"site,region,power,gpus,{LINK},gpu_usd_per_hour\nA,us-east1,1,64,0,10,2\nB,{region},1,64,6500,10,2")
    totals = plan(table, preset="1b", network=tmp_path, use="all", aggregator="A").totals
    assert totals["egress_usd"] == pytest.approx(totals["rounds"] * 2 * (0.06 + 0.04), rel=1e-3)


@pytest.mark.parametrize(
    ("header", "cell", "total", "per_kwh"),
    [
        ("Grid carbon intensity (gCO2eq / kWh)", 400, "carbon_kg", 0.4),
        ("Average emissions factor [kg/MWh]", 400, "carbon_kg", 0.4),
        ("CO2 (g/kWh)", 400, "carbon_kg", 0.4),
        ("grid_ghg_kg_per_kwh", 0.4, "carbon_kg", 0.4),
        ("Industrial electricity rate in Europe ($/MWh)", 80, "electricity_usd", 0.08),
        ("Power price (USD/kWh)", 0.08, "electricity_usd", 0.08),
        ("Grid energy (kWh)", 400, "electricity_usd", 0),
        ("Water use (g/kWh)", 400, "carbon_kg", 0),
    ],
)
def test_a_header_is_known_by_its_unit_and_meaning(save, header, cell, total, per_kwh):
    top = "site,gpus,Usable spare capacity (kW),District/State,Fibre distance (km),WAN capacity (Gbit/s)"
    totals = plan(save(f"{top},{header}\nHill,64,500,North,100,10,{cell}"), preset="1b").totals
    assert totals.get(total, 0) == pytest.approx(per_kwh * totals["energy_kwh"])
