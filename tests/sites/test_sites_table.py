"""Everything that a sites table can say, as the world of a scenario has it."""

import math
import os
from pathlib import Path

import pytest

from powertrip_lib import InputError, Scenario
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.sites.network_tables import read_network
from powertrip_lib.sites.site_tariffs import read_carbon
from powertrip_lib.sites.sites_table import read_sites

BASIC = "site,power,distance_km,bandwidth_gbps\n"
TWO = BASIC + "a,1,0,1\nb,0.5,0,1\n"
DEGREE_M = 6_371_000 * math.pi / 180


@pytest.fixture
def world(tmp_path, monkeypatch):
    """The world of a table. Keywords that end in `_csv` are other files beside it, and the rest are scenario keys."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("POWERTRIP_DATA", raising=False)

    def build(text, **keys):
        files = {key: keys.pop(key) for key in list(keys) if key.endswith("_csv")}
        for name, content in (files | {"sites_csv": text}).items():
            (tmp_path / name.replace("_csv", ".csv")).write_text(content, encoding="utf-8")
        return build_world(Scenario(sites_file=tmp_path / "sites.csv", **keys), seed=0)

    return build


@pytest.fixture
def network():
    return {
        "network": ".",
        "throughput_csv": "src_region,dst_region,sent_bit_per_s,received_bit_per_s\n"
        "x:a,x:b,9e9,4e9\nx:b,x:a,9e9,2e9\nx:c,x:a,9e9,1e9\nx:d,x:a,9e9,3e9\n",
        "rtt_csv": "src_region,dst_region,min_rtt_ms,avg_rtt_ms,suspect\n"
        "x:b,x:a,1,20,False\nx:c,x:a,1,500,True\nx:a,x:c,1,40,False\n",
        "regions_csv": "region,latitude,longitude\nx:a,0,0\nx:d,0,-10\n",
        "egress_price_csv": "src_region,dst_region,egress_usd_per_gb\nx:b,x:a,0.02\nx:a,x:b,0.09\n"
        "x:c,x:a,0.1\nx:d,x:a,0.1\n",
    }


@pytest.fixture
def data():
    if not (Path(os.environ.get("POWERTRIP_DATA", "no data")) / "cloud_network").is_dir():
        pytest.skip("needs cloud_network, carbon_intensity and google_power under POWERTRIP_DATA")
    return Path(os.environ["POWERTRIP_DATA"])


def test_a_basic_table(world):
    made = world(BASIC.replace("\n", ",region,latitude,name\n") + "NA,0.5,100,2.5,Europe,?,x\n001,1,0,10,Asia,?,y\n")
    assert made.sites.names == ("NA", "001")
    assert made.power.at(0).tolist() == [0.5, 1]
    assert (made.sites.distance_m.tolist(), made.sites.bandwidth_bps.tolist()) == ([1e5, 0], [2.5e9, 1e10])


def test_a_large_site_at_30_percent_beats_a_small_one_at_90(world):
    made = world("site,power,gpus,rtt_ms,bandwidth (GB/s)\nlarge,30%,1000,10,1\nsmall,90%,100,30,1\n")
    assert made.power.at(0).tolist() == pytest.approx([0.3, 0.09])
    assert (made.sites.distance_m.tolist(), made.sites.bandwidth_bps[0]) == ([1e6, 3e6], 8e9)


@pytest.mark.parametrize(
    ("header", "power"), [("spare_kw", "440"), ("Spare power (MW)", "0.44"), ("power", "440 kW"), ("power_kw", "440")]
)
def test_watts_run_whole_gpus(world, header, power):
    rows = f"a,{power},1000,700,1.1,1000,0,1\nb,{power},100,400,1.5,500,0,1\n"
    made = world(f"site,{header},gpus,Watts per GPU,PUE,gpu_tflops,distance_km,bandwidth_gbps\n{rows}")
    assert made.power.at(0).tolist() == pytest.approx([440e3 // (700 * 1.8 * 1.1) / 1000, 0.05])


def test_a_gpus_name_gives_its_speed_and_watts(world):
    made = world("site,spare_kw,gpus,gpu,rtt_ms,bandwidth_gbps\na,138.6,100,NVIDIA H100,1,1\nb,39.6,100,a100,1,1\n")
    assert made.power.at(0).tolist() == pytest.approx([1, 0.5 * 312 / 989])


def test_gpus_per_site_rounds_down_as_it_does_without_a_table(world):
    assert world(BASIC + "a,0.39,0,1\nb,0.05,0,1\n", gpus_per_site=10).power.at(0).tolist() == [0.3, 0]


def test_coordinates(world):
    table = "site,power,lat,lon,bandwidth_gbps\na,1,0,179,10\nb,1,0,\u2212179°,40\n"
    hosted = world(table).sites
    assert hosted.distance_m.tolist() == pytest.approx([0, 2 * DEGREE_M])
    assert hosted.bandwidth_bps.tolist() == [math.inf, 10e9]
    apart = world(table, aggregator="0, 170").sites
    assert apart.distance_m.tolist() == pytest.approx([9 * DEGREE_M, 11 * DEGREE_M])
    assert apart.bandwidth_bps.tolist() == [10e9, 40e9]


def test_a_row_gives_its_link_in_any_way(world):
    table = "site,power,rtt_ms,distance_km,lat,lon,bandwidth_gbps\na,1,10,5,,,1\nb,1,,5,,,1\nc,1,,,1,0,1\n"
    assert world(table, aggregator="0,0").sites.distance_m.tolist() == pytest.approx([1e6, 5e3, DEGREE_M])
    with pytest.raises(InputError, match=r"row 4, column distance_km: .*where the `aggregator` is"):
        world(table)


def test_regions(world, network, tmp_path):
    sites = world("site,power,region\nb,1,X:B\nc,1,x:c\nd,1,x:d\na,1,x:a\n", aggregator="x:a", **network).sites
    assert sites.bandwidth_bps.tolist() == [2e9, 1e9, 3e9, math.inf]
    # Measured; suspect, so taken from the other end; not measured, so from the regions' places; beside it.
    assert sites.distance_m.tolist() == pytest.approx([2e6, 4e6, 10 * DEGREE_M, 0])
    links = read_sites(tmp_path / "sites.csv", network=tmp_path).geography.links("x:a")
    assert links.egress_usd_per_gb[:, [0, 3]].tolist() == [[0.02, 0], [0.09, 0], [0.02, 0]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,x:a\nb,1,x:bb", "row 3, column region: .* the nearest is 'x:b'"),
        ("b,1,x:b\nc,1,x:c", "row 3, column region: the link to 'b' is not known"),
    ],
)
def test_regions_that_are_not_known(world, network, rows, message):
    with pytest.raises(InputError, match=message):
        world(f"site,power,region\n{rows}", **network)


def test_a_plain_trace_in_any_order(world):
    trace = "time,site,value\n2024-01-01 01:00,a,25%\n2024-01-01 00:00,A,0.75\n"
    power = world(TWO, power_trace="trace.csv", trace_csv=trace).power
    assert [power.at(time_s).tolist() for time_s in (0, 3599, 3600)] == [[0.75, 0.5], [0.75, 0.5], [0.25, 0.5]]


def test_traces_in_watts_and_in_googles_format_start_together_and_keep_their_lengths(world):
    google = "time,measured_power_util\n" + "".join(f"{600_000_000 + n * 300_000_000},0.{n}\n" for n in range(4))
    watts = "time,power_kw\n2019-05-01 07:05,13.86\n2019-05-01 07:15,999\n"
    table = "site,power_trace,gpus,distance_km,bandwidth_gbps\na,google.csv,100,0,1\nb,watts.csv,100,0,1\n"
    power = world(table, google_csv=google, watts_csv=watts).power
    levels = [power.at(time_s).tolist() for time_s in range(0, 1500, 300)]
    assert levels == [[0.9, 0.1], [0.8, 0.1], [0.7, 1], [1, 1], [0.9, 0.1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,a,1\n1,a,1\n3,a,1", "trace.csv, row 4, column hour: there is a gap of 120 min after row 3"),
        ("0,a,1\n1,a,1\n1,a,0", "trace.csv, row 4, column hour: this time is already in row 3"),
        ("0,a,1\n1,a,", "trace.csv, row 3, column value: the cell is empty"),
        ("0,c,1\n1,c,1", "trace.csv, row 2, column site: 'c' cannot be used"),
        ("0,a,1", "fewer than two readings"),
        ("0,a,1\n1,a,1\n5,b,1\n6,b,1", "no time in common"),
        ("0,a,5 kW\n1,a,5 kW", "needs the number of GPUs"),
    ],
)
def test_bad_traces(world, rows, message):
    with pytest.raises(InputError, match=message):
        world(TWO, power_trace="trace.csv", trace_csv=f"hour,site,value\n{rows}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO + "a,1,0,1", "row 4, column site: 'a' is already in row 2"),
        (TWO + ",1,0,1", "row 4, column site: the cell is empty"),
        (TWO + "c,35,0,1", "row 4, column power: .* share from 0 to 1"),
        (TWO + "c,,0,1", "row 4, column power: the cell is empty"),
        (TWO + "c,1,,1", "row 4, column distance_km: the cell is empty"),
        (TWO + "c,1,0,", "row 4, column bandwidth_gbps: the cell is empty"),
        (TWO + "c,1,0,0", "row 4, column bandwidth_gbps: .* needs some bandwidth"),
        (TWO.replace("power", "power_pct"), "row 2, column power_pct: .* look like shares"),
        (TWO.replace("power", "spare_kw"), "row 2, column spare_kw: .* add a column gpus"),
        (TWO.replace("_gbps", ""), "row 2, column bandwidth: there is no unit"),
        (TWO.replace("_gbps", " (GB/S)"), "row 2, .* could be bits or bytes"),
        (TWO.replace("_km", "_yd"), "no column for a distance"),
        (BASIC.replace("\n", ",gpus\n") + "a,1,0,1,2.5", "row 2, column gpus: .* whole number"),
        (BASIC.replace("\n", ",gpus,pue\n") + "a,1,0,1,2,0.9", "row 2, column pue: .* 1 to 5"),
        (BASIC.replace("\n", ",gpus,gpu\n") + "a,1,0,1,2,Z9", "row 2, column gpu: .* H100"),
        (
            BASIC.replace("\n", ",gpus,carbon_file\n") + "a,1,0,1,2,no.csv",
            "row 2, column carbon_file: there is no file",
        ),
        ("site,power,lat,lon,bandwidth_gbps\na,1,91,0,1", "row 2, column lat: .* -90 to 90"),
        ("site,power,lat,lon,bandwidth_gbps\na,1,9,,1", "row 2, column lon: .* both coordinates"),
        ("site,power,region\na,1,x:a", "row 2, column region: .* give `network`"),
    ],
)
def test_bad_tables(world, text, message):
    with pytest.raises(InputError, match=f"sites.csv.*{message}"):
        world(text)


def test_a_first_row_without_a_number_is_still_a_site(world, network):
    table = "site,region,power_trace,notes\na,x:a,./t.csv,n/a\nb,x:b,./t.csv,\n"
    assert world(table, t_csv="hour,value\n0,1\n1,0.5", **network).sites.names == ("a", "b")


def test_keys_that_need_a_table():
    with pytest.raises(InputError, match="aggregator has no effect without sites_file"):
        Scenario(aggregator="a")


@pytest.mark.parametrize("life_cycle", ["gCO₂eq/kWh (LCA)", "gCO?eq/kWh (LCA)", "gCO₂eq/kWh (Life cycle)"])
def test_electricity_maps(tmp_path, life_cycle):
    header = f"Datetime (UTC),Zone Id,Carbon Intensity gCO₂eq/kWh (direct),Carbon intensity {life_cycle}\n"
    (path := tmp_path / "grid.csv").write_text(header + "1970-01-01 01:00:00,XX,10,25.5\n", encoding="utf-8")
    assert read_carbon(path)[""].to_dict() == {3600: 25.5}


def test_real_files(tmp_path, data):
    (path := tmp_path / "sites.csv").write_text(
        "site,region,gpus,power_trace,carbon_file\n"
        "a,aws:us-east-1,100,google_power/cella_pdu6.csv,carbon_intensity/US-MIDA-PJM_2023_hourly.csv.gz\n"
        "b,aws:eu-central-1,100,google_power/cella_pdu10.csv,carbon_intensity/DE_2023_hourly.csv.gz\n"
    )
    table = read_sites(path)
    links = table.geography.links()
    assert table.tariffs.carbon.levels.mean(axis=0).tolist() == pytest.approx([392, 367], abs=0.5)
    assert table.shares.levels.shape == (8928, 2)
    assert 3e9 < links.bandwidth_bps[1] < 5e9
    assert 0.08 < 2 * links.distance_m[1] / 2e8 < 0.11


def test_a_networks_files_are_found_in_any_letter_case(tmp_path, network):
    for name in network.keys() - {"network"}:
        (tmp_path / name.replace("_csv", ".csv").upper()).write_text(network[name], encoding="utf-8")
    found = read_network(tmp_path)
    pairs = [table.loc["x:b", "x:a"] for table in (found.bandwidth_bps, found.round_trip_s, found.egress_usd_per_gb)]
    assert (pairs, list(found.places.index)) == ([2e9, 0.02, 0.02], ["x:a", "x:d"])


@pytest.mark.parametrize(
    ("name", "watts"),
    [
        ("NVIDIA A100-SXM4-80GB", 400),
        ("NVIDIA H100 80GB HBM3", 700),
        ("Tesla V100-SXM2-32GB", 300),
        ("AMD Instinct MI300X", 750),
        ("a100 80 GB", 400),
        ("NVIDIA A100-SXM4-40GB", None),
        ("NVIDIA A100 80GB PCIe", None),
        ("NVIDIA H100 NVL", None),
    ],
)
def test_a_gpu_goes_by_its_makers_name_unless_its_figures_differ(tmp_path, name, watts):
    path = tmp_path / "sites.csv"
    path.write_text(f"site,power,distance_km,Uplink (Gbps),gpus,gpu\na,1,0,1,8,{name}\n", encoding="utf-8")
    if watts:
        assert read_sites(path).gpus.watts.tolist() == [watts]
    else:
        with pytest.raises(InputError, match="give gpu_w"):
            read_sites(path)
