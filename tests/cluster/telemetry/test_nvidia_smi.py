import gzip
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powertrip_lib.base.errors import InputError
from powertrip_lib.cluster.telemetry import gpu_log
from powertrip_lib.cluster.telemetry.site_telemetry import read_telemetry

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a clean log is read without a word
START = datetime(2025, 6, 13, 23, 59, 55, 250_000)
HEADER = "timestamp, index, temperature.gpu, utilization.gpu [%], power.limit [W], power.draw [W]"
ROW = "{time}, {gpu}, {heat}, {busy} %, 700.00 W, {watts:.2f} W"


def log(row=ROW, header=HEADER, stamp="%Y/%m/%d %H:%M:%S.%f", start=START):
    """Two GPUs for ten seconds. GPU 0 rises evenly from 100.25 to 200.25 W, and GPU 1 stays at 300.75 W."""
    lines = [header] if header else []
    for second in range(11):
        for gpu, watts in enumerate((100.25 + 10 * second, 300.75)):
            at = start + timedelta(seconds=second, milliseconds=gpu)
            facts = {
                "gpu": gpu,
                "heat": 40 + second // 3,
                "busy": second * 9,
                "watts": watts,
                "mw": round(watts * 1000),
            }
            unix = at.replace(tzinfo=UTC).timestamp()
            time = at.strftime(stamp.replace("%f", f"{at.microsecond // 1000:03}"))
            lines.append(
                row.format(**facts, time=time, unix=unix, unix_ms=unix * 1000, second=second, ms=second * 1000)
            )
    return "\n".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def run(content, name="gpu.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_telemetry(tmp_path / name, **options)

    return run


def assert_whole(found):
    assert found.gpus == 2
    assert found.by_gpu.energy_j.tolist() == pytest.approx([1502.5, 3007.5])
    assert found.mean_power_w == pytest.approx(225.5)


CLEAN = log()
LINES = CLEAN.splitlines(keepends=True)
SAME = {
    "clean": CLEAN,
    "no header": log(header=""),
    "no units": log(ROW.replace(" W", "").replace(" %", "")),
    "own header": log(header="Time,GPU,Temp,Load,Cap,Power (W)"),
    "own header in German": log(header="Zeit,Karte,Grad,Last,Grenze,Leistung"),
    "own header too short": log(header="time,power"),
    "own header in another order": log(header="gpu,time,power,util,limit,temp"),
    "own header above the real one": "time,gpu,temp,util,cap,watts\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "gpu heads the load": log("{time},{busy} %,{gpu},{watts} W", "time,gpu,n,power"),
    "header repeated": "".join([*LINES[:9], LINES[0], *LINES[9:15], LINES[0], *LINES[15:]]),
    "header only later": "".join([*LINES[1:9], LINES[0], *LINES[9:]]),
    "restarted with other fields": "".join(LINES[:9])
    + "power.draw [W], index, timestamp\n"
    + "".join(log("{watts:.2f} W, {gpu}, {time}").splitlines(keepends=True)[9:]),
    "messages": "nohup: ignoring input\n"
    + "".join([*LINES[:9], "Failed to initialize NVML: Driver, sorry\n", *LINES[9:]]),
    "title and blank lines": "Rack A\n\n" + CLEAN.replace("\n", "\n\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": log("{time};{gpu};{watts:.2f}", "time;gpu;power").replace(".", ","),
    "tabs": CLEAN.replace(", ", "\t"),
    "quoted decimal commas": log('"{time}","{gpu}","{watts:.2f} W"', "time,gpu,power").replace(".", ","),
    "milliwatts": log("{time},{gpu},{mw}", "time,gpu_id,power_mw"),
    "a row of units": log("{time},{gpu},{mw}", "time,gpu_id,power\n,,mW"),
    "uuid": log("{time}, GPU-0123abcd-{gpu}, {watts:.2f} W", ""),
    "bus id": log("{time}, 00000000:3{gpu}:00.0, {watts:.2f} W", ""),
    "uuids blanked": log("{time}, GPU-00000000, {gpu}, {watts:.2f} W", "timestamp, uuid, index, power.draw"),
    "two hosts": log("{time},node{gpu},0,{watts}", "time,host,index,power"),
    "draw not available": log("{time}, {gpu}, [N/A], {watts}", "timestamp, index, power.draw, power.draw.instant"),
    "draw before instant": log("{time}, {gpu}, 5.00, {watts}", "timestamp, index, power.draw.instant, power.draw"),
    "side by side": "time_s,gpu0_power_w,gpu1_power_w\n"
    + "".join(f"{s},{100.25 + 10 * s},300.75\n" for s in range(11)),
    "sorted by gpu": "time,gpu,a,b,limit,power\n" + "".join(LINES[1::2] + LINES[2::2]),
    "newest first": LINES[0] + "".join(LINES[:0:-1]),
    "unix time": log("{unix:.3f},{gpu},{watts} W", ""),
    "unix milliseconds": log("{unix_ms:.0f},{gpu},{watts}", "ts,gpu,watts"),
    "elapsed milliseconds": log("{ms},{gpu},{watts}", "elapsed_ms,gpu,watts"),
    "iso with offset": log(stamp="%Y-%m-%dT%H:%M:%S.%f+02:00"),
    "day first": log(stamp="%d/%m/%Y %H:%M:%S.%f"),
    "month first": log(stamp="%m/%d/%Y %I:%M:%S %p"),
    "date's own": log(stamp="%a %b %d %H:%M:%S CEST %Y"),
    "date and time apart": log(header="date, " + HEADER, stamp="%Y-%m-%d, %H:%M:%S"),
    "time of day over midnight": log(stamp="%H:%M:%S"),
    "a spreadsheet's minutes": log(stamp="%M:%S.%f"),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16 and crlf": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-16 cut inside a character": CLEAN.encode("utf-16")[:-1],
    "utf-16 appended to utf-8": "".join(LINES[:9]).encode() + "".join(LINES[9:]).encode("utf-16"),
    "windows-1252": log(header="Zeit,GPU,°C,Last,Grenze,Leistung").encode("cp1252"),
    "zeros of a rotation and a crash": b"\0" * 99 + CLEAN.encode() + b"\0" * 512,
}
SAME_WITH_A_WORD = {
    "no header, no units": (log(ROW.replace(" W", "").replace(" %", ""), ""), "took column 6"),
    "no index": (log("{time}, {watts:.2f} W", "timestamp, power.draw [W]"), "2 at a time"),
    "first line cut": (LINES[1][30:] + "".join(LINES[1:]), "not whole, at line 1"),
    "cut, then restarted": ("".join([*LINES[:9], LINES[9][:-6], LINES[0], *LINES[9:]]), "not whole, at line 10"),
    "a quote left open": (CLEAN + '2025/06/14 00:00:06.250, "0', "line 24"),
    "not available": (CLEAN.replace("120.25 W", "[N/A]"), r"1 of 22 readings, such as '\[N/A\]' at line 6"),
    "an error code": (CLEAN.replace("120.25 W", "4294967.29 W"), "1 of 22 readings"),
    "a broken time": (CLEAN.replace("23:59:57.250", "23:5x"), "a time that cannot be read at line 6"),
    "limits first": ("index, power.limit [W]\n0, 700.00 W\n" + CLEAN, "1 rows without power, from line 2"),
    "seconds unnamed": (log("{second},{gpu},{watts}", "t,gpu,watts"), "for seconds"),
    "day or month": (log(stamp="%m/%d/%Y %H:%M:%S", start=datetime(2025, 1, 2)), "month first"),
    "copied twice": (CLEAN + CLEAN, "line 25: time goes back"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_log_in_any_state_gives_the_clean_result(read, name):
    assert_whole(read(SAME[name]))


@pytest.mark.parametrize("name", SAME_WITH_A_WORD)
def test_what_is_assumed_or_left_out_is_said(read, name):
    content, said = SAME_WITH_A_WORD[name]
    with pytest.warns(UserWarning, match=said):
        assert_whole(read(content))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clean", "no units", "no header", "milliwatts"])
def test_a_last_line_cut_anywhere_never_gives_a_wrong_reading(read, name):
    warnings.simplefilter("ignore")
    text = SAME[name]
    for lost in range(1, len(text.splitlines()[-1]) + 2):
        found = read(text[:-lost])
        assert found.by_gpu.mean_power_w.tolist() == pytest.approx([150.25, 300.75]), text[:-lost][-20:]


def test_a_short_last_cell_that_is_not_power_costs_no_reading(read):
    found = read("index, power.draw, utilization.gpu\n0, 250.10, 100\n1, 60.20, 0")
    assert found.by_gpu.mean_power_w.tolist() == [250.1, 60.2]


def test_gzip_cut_short_and_a_workbook(read, tmp_path):
    assert_whole(read(gzip.compress(CLEAN.encode())[:-8], "gpu.csv.gz"))
    book = openpyxl.Workbook()
    book.active.append(["timestamp", "index", "power.draw [W]"])
    for second in range(11):
        for gpu, watts in enumerate((100.25 + 10 * second, 300.75)):
            book.active.append([START + timedelta(seconds=second), gpu, watts])
    book.save(tmp_path / "gpu.xlsx")
    assert_whole(read_telemetry(tmp_path / "gpu.xlsx"))


def test_options_say_what_the_log_does_not(read):
    bare = log("{mw}", "")
    assert_whole(read(bare, columns="power_mw", gpus=2, interval="1 s"))
    with pytest.warns(UserWarning, match="counts as one GPU"):
        untimed = read(bare, columns="power_mw")
    assert (untimed.gpus, untimed.mean_power_w, np.isnan(untimed.energy_j)) == (1, pytest.approx(225.5), True)
    two = log("{time}, {gpu}, 55.55 W, {watts:.2f} W", "")
    with pytest.raises(InputError, match=r"columns 3 and 4 could each be the power drawn.*--columns"):
        read(two)
    assert_whole(read(two, columns="timestamp,index,other,power.draw"))


def test_bursts_keep_their_gpus_when_the_first_is_cut(read):
    with pytest.warns(UserWarning, match="2 at a time"):
        found = read(log("{time}, {watts:.2f} W", "").split("\n", 1)[1])
    assert found.by_gpu.mean_power_w.tolist() == pytest.approx([155.25, 300.75])


def test_one_gpu_read_quickly_and_unevenly_stays_one(read):
    times_ms = np.random.default_rng(0).integers(8, 30, 300).cumsum()
    assert read("".join(f"{1.7e9 + ms / 1000:.3f}, {30 + ms // 2000}, 50.25 W\n" for ms in times_ms)).gpus == 1


def test_a_gpu_without_readings_is_counted_but_not_averaged(read):
    with warnings.catch_warnings(record=True, action="always") as said:
        found = read(CLEAN.replace("300.75 W", "[Not Supported]"))
    assert (found.gpus, found.mean_power_w, found.energy_j) == pytest.approx((2, 150.25, 1502.5))
    assert "no power reading from 1 of 2 GPUs" in str(said[-1].message)


def test_the_hour_that_autumn_repeats_counts_twice_with_a_time_zone(read):
    minutes = [*range(60, 180, 5), *range(120, 245, 5)]  # Oslo went from 03:00 back to 02:00
    text = "".join(f"2024/10/27 {at // 60:02}:{at % 60:02}:00.000, 100.50 W\n" for at in minutes)
    found = read(text, timezone="Europe/Oslo")
    assert found.energy_j == pytest.approx(100.5 * 4 * 3600)
    assert found.power("1h").index[0] == datetime(2024, 10, 26, 23, tzinfo=UTC)
    with pytest.warns(UserWarning, match="line 25: time goes back.*--timezone"):
        read(text)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows with a GPU's power"),
        (HEADER, {}, "no rows with a GPU's power"),
        ("site,price,distance_km\nOslo,0.95,1200\n", {}, "no rows with a GPU's power"),
        (log("{time}, {gpu}, 700.00 W", "timestamp, index, power.limit [W]"), {}, "no rows with a GPU's power"),
        (bytes(range(256)) * 9, {}, "no rows with a GPU's power"),
        (log("{time}, [N/A]", "timestamp, power.draw"), {"gpus": 2}, r"no power reading: line 2 has '\[N/A\]'"),
        (log("{time},{gpu},{mw}", "time,gpu,power"), {}, "line 2: '100250' is over 5,000 W.*power_mw"),
        (log("noon,{gpu},{watts}", "time,gpu,power"), {}, "line 2: 'noon' is not a time"),
        (CLEAN + log("{gpu}, {watts}", "index, power.draw"), {}, "keep time in different ways"),
        (CLEAN, {"columns": "timestamp,power.draw"}, "names 2 columns, but .* has 6"),
        (CLEAN, {"gpus": 3}, "--gpus is 3, but .* has 2"),
        (CLEAN, {"gpus": 0}, "from 1"),
        (CLEAN, {"interval": "1s"}, "--interval has no effect"),
        (CLEAN, {"interval": "soon"}, "--interval: 'soon'"),
        (CLEAN, {"query": "up"}, "--query has no effect on an nvidia-smi log"),
        (CLEAN, {"timezone": "Mars/Olympus"}, "Unknown time zone"),
        ("1," * 2000, {}, "limit of 1,000 columns"),
    ],
    ids=lambda value: str(value)[-25:] if isinstance(value, str) else "",
)
def test_bad_input_names_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(gpu_log, "MOST_GPUS", 1)
    with pytest.raises(InputError, match="limit of 1 GPUs"):
        read(CLEAN)
    monkeypatch.setattr(gpu_log, "LIMIT_BYTES", 1_000_000)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(gzip.compress(b"0" * 5_000_000), "gpu.csv.gz")


@pytest.mark.slow
@given(
    name=st.sampled_from([name for name, content in SAME.items() if isinstance(content, str)]),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 900), st.text('09,.;:"/-e[W \n', max_size=4)), max_size=3),
)
def test_a_damaged_log_is_read_or_refused_but_never_crashes(tmp_path_factory, name, edits):
    warnings.simplefilter("ignore")
    text, path = SAME[name], tmp_path_factory.getbasetemp() / "damaged.csv"
    for where, length, new in edits:
        text = text[: (at := int(where * len(text)))] + new + text[at + length :]
    path.write_text(text, encoding="utf-8")
    try:
        found = read_telemetry(path)
    except InputError as error:
        assert "damaged.csv" in str(error)
    else:
        assert 0 <= found.mean_power_w <= 5000.01
        assert '"gpus"' in found.to_json()


@pytest.mark.parametrize("power", ["socket_power", "average_socket_power", "Current Socket Graphics Package Power (W)"])
def test_amds_headers(tmp_path, power):
    rows = [
        f"{1750000000 + t},{gpu},97,\"['N/A', 'N/A']\",{400 + 200 * gpu},ENABLED" for t in range(4) for gpu in (0, 1)
    ]
    top = f"timestamp,gpu,gfx_activity,vcn_activity,{power},power_management"
    (tmp_path / "amd.csv").write_text("\n".join([top, *rows]), encoding="utf-8")
    assert read_telemetry(tmp_path / "amd.csv").energy_j == pytest.approx(3 * (400 + 600))
