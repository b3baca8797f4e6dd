"""Meters, dmon, CodeCarbon, both generations of DCGM, and replies that are not whole."""

import json
import warnings

import pytest

from powertrip_lib import InputError, read_telemetry
from powertrip_lib.cluster.telemetry import smi_rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "log").write_text(text, encoding="utf-8")
        return read_telemetry(tmp_path / "log", **options)

    return run


def minutes(header, *rows):
    return f"{header}\n" + "".join(f"2025-03-04T10:{n:02}:00,{row}\n" for n, row in enumerate(rows))


@pytest.mark.parametrize(
    ("names", "row"),
    [
        ("a_watts,b_watts", "2000,2100"),
        ("north_watts,south_watts,total_watts", "100,4000,4100"),
        ("PSU1 (kW),PSU2 (kW)", "2,2.1"),
        ("GPU0,GPU1", "2000,2100"),
    ],
)
def test_columns_that_add_up(read, names, row):
    with pytest.warns(UserWarning, match="took the columns 2 .* and 3"):
        assert read(minutes(f"timestamp,{names}", *[row] * 7)).energy_j == pytest.approx(410 * 3600)


@pytest.mark.parametrize("names", ["input_watts,output_watts", "power.draw,power.draw", "power,watts"])
def test_columns_in_doubt_are_asked_about_and_the_remedies_work(read, names):
    text = minutes(f"timestamp,{names}", *["2000,2100"] * 7)
    with pytest.raises(InputError, match=r"could each be the power drawn.*`watts`.*`power_1_w,power_2_w`"):
        read(text)
    assert read(text, columns="timestamp,power_1_w,power_2_w").energy_j == pytest.approx(410 * 3600)
    assert read(text, columns="timestamp,other,watts").energy_j == pytest.approx(210 * 3600)


def test_a_likely_column_that_is_left_out_is_named(read):
    with pytest.warns(UserWarning, match=r"left out 3 \(fans_w\)"):
        assert read(minutes("time,Power Used,fans_w,Power Max", *["200,9,250"] * 3)).mean_power_w == 200


def test_a_whole_servers_readings_are_kept(read):
    rows = [3000] * 5 + [9000] * 10 + [3000] * 6
    log = read(minutes("timestamp,watts", *rows))
    assert log.energy_j == pytest.approx(2 * 3.6e6)
    assert log.spare_power("10kW", "5min", host_power=0).spare_kw.tolist() == pytest.approx([6.4, 1, 1.6, 7])
    with pytest.raises(InputError, match=r"line 7: '9000' is over 5,000 W.*`watts`"):
        read(minutes("timestamp,power", *rows))
    assert read(minutes("timestamp,Power (MW)", 2, 2)).mean_power_w == 2e6


@pytest.mark.parametrize(
    "text",
    [
        "# gpu  pwr  gtemp  mtemp\n# Idx    W      C      C\n    0    200     50      -\n    1    300     55      -\n",
        "#Date       Time        gpu   pwr gtemp\n#YYYYMMDD   HH:MM:SS    Idx     W     C\n"
        " 20250304   10:00:00      0   200    50\n 20250304   10:00:00      1   300    55\n",
        "#Entity   POWER   TMPTR\nID          W       C\nGPU 0     200.000  50\nGPU 1     300.000  55\n",
    ],
)
def test_dmon(read, text):
    log = read(text * 2)
    assert log.by_gpu.set_index("gpu").mean_power_w.to_dict() == {"0": 200, "1": 300}


def test_a_logs_zone_in_its_header(read):
    assert read(minutes("time (CET/CEST),watts", 1, 1)).power("1min").index[0].hour == 9


def test_a_log_in_blocks_reads_as_a_whole(read, monkeypatch):
    monkeypatch.setattr(smi_rows, "BLOCK", 200)
    rows = [f"2025/03/04 10:00:{s:02}.000, {gpu}, {100 + 200 * gpu}.50 W\n" for s in range(31) for gpu in (0, 1)]
    rows[40] = rows[40].replace("100.50 W", "[N/A]")
    with pytest.warns(UserWarning, match=r"1 of 62 readings, such as '\[N/A\]' at line 42"):
        assert read("timestamp, index, power.draw [W]\n" + "".join(rows)).by_gpu.energy_j.tolist() == [3015, 9015]


def test_codecarbons_runs_count_their_own_time_and_energy(read):
    warnings.filterwarnings("ignore", ".*(CodeCarbon|finished runs|interim)")
    header = "timestamp,run_id,duration,gpu_power,gpu_energy,gpu_count"
    log = read(minutes(header, "a,36,200,0.002,2", "b,10,200,0.0005,2", "b,70,200,0.006,2"))
    assert (log.gpus, log.energy_j, log.by_gpu.seconds[0]) == pytest.approx((2, 8 * 3600, 106))
    with pytest.raises(InputError, match=r"row 3, column timestamp: .* overlaps"):
        read(minutes(header, "a,36,200,0.002,1", "b,90,200,0.002,1"))


@pytest.mark.parametrize(
    ("metric", "values"),
    [
        ("DCGM_FI_DEV_POWER_USAGE", (200, 200)),
        ("DCGM_FI_DEV_BOARD_POWER_WATTS", (200, 200)),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", (1_000_000, 3_000_000)),
        ("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", (1000, 3000)),
    ],
)
def test_both_generations_of_dcgm(read, metric, values):
    assert read("".join(f'{metric}{{gpu="0"}} {value}\n' for value in values), interval="10s").energy_j == 2000


def reply(*series, **more):
    result = [
        {"metric": {"__name__": name, "UUID": uuid}, "values": [[1.7e9 + start + s, "200"] for s in (0, 10, 20)]}
        for name, uuid, start in series
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}, **more})


def test_one_gpu_under_two_spellings_and_across_an_upgrade(read):
    old, new = "DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_BOARD_POWER_WATTS"
    log = read(reply((old, "GPU-0a1b", 0), ("nvidia_smi_power_draw_watts", "0A1B", 0), (new, "gpu-0A1B", 30)))
    assert (log.gpus, log.energy_j) == (1, 200 * 50)


def test_a_partial_reply_is_said_and_gives_no_spare_power(read):
    with pytest.warns(UserWarning, match="store is down.*too low"):
        log = read(reply(("DCGM_FI_DEV_POWER_USAGE", "a", 0), warnings=["store is down"]))
    with pytest.raises(InputError, match="would look like spare power"):
        log.spare_power("1kW", "10s")
