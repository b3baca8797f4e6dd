"""The headline's data from a stand-in for its public home, and the command that retrains the headline."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from arro3.core import Array, DataType, Field, Table, struct_array
from arro3.io import write_parquet
from PIL import Image

from powertrip_lib import InputError
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.core.workloads.handwriting import fetch_femnist
from powertrip_lib.paper import headline
from powertrip_lib.paper.profile_folders import committed_folder
from powertrip_lib.paper.run_records import recorded_source

FILE = "train-00000-of-00001.parquet"
pytestmark = pytest.mark.filterwarnings("ignore:.*differs from its listed checksum")


def serve(mirror, paper=255):
    """A table as the card of flwrlabs/femnist describes it: 62 characters by 31 writers, each an upright stroke."""
    pixels = np.full((28, 28), paper, np.uint8)
    pixels[:, 3] = 255 - paper
    Image.fromarray(pixels).save(png := io.BytesIO(), "png")
    parts = [Array([png.getvalue()] * 62, DataType.binary()), Array([None] * 62, DataType.string())]
    columns = {
        "image": struct_array(parts, fields=[Field("bytes", DataType.binary()), Field("path", DataType.string())]),
        "writer_id": Array([f"f{number // 2:04}_14" for number in range(62)], DataType.string()),
        "hsf_id": Array([0] * 62, DataType.int64()),
        "character": Array(list(range(62)), DataType.int64()),
    }
    (mirror.root / "femnist").mkdir()
    write_parquet(Table.from_pydict(columns), mirror.root / "femnist" / FILE, compression="snappy")


def test_femnist_is_fetched_once_comes_out_upright_and_is_told_from_the_committed_copy(mirror, invoke):
    serve(mirror)
    first, _ = invoke("data", "femnist"), invoke("data", "femnist")
    assert "differs from that of the committed figures" in first.stderr
    assert len(mirror.asked) == 1
    samples, _ = load("femnist")
    assert (samples.y.tolist(), samples.author.tolist()) == (list(range(62)), [n // 2 for n in range(62)])
    assert samples.x[5, 0].sum(axis=0).tolist() == [0, 0, 0, 28 * 255, *[0] * 24]
    assert "differs" not in invoke("data", "digits").stderr


@pytest.mark.parametrize(("fault", "message"), [("inverted", "dark on white"), ("cut", "not a whole copy")])
def test_a_table_that_is_not_as_documented_is_refused(mirror, invoke, fault, message):
    serve(mirror, paper=0 if fault == "inverted" else 255)
    if fault == "cut":
        (path := mirror.root / "femnist" / FILE).write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=message):
        fetch_femnist()
    assert not list(mirror.data.rglob("*.npz"))


def test_savings_agree_within_the_root_of_their_summed_squared_intervals():
    def row(log_ratio, half):
        return pd.Series({"saving": 1 - math.exp(log_ratio), "saving_low": 1 - math.exp(log_ratio + half)})

    assert [headline.agree(row(-0.2, 0.03), row(other, 0.04)) for other in (-0.249, -0.251, -0.149)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("powertrip_s", "status"), [(None, 0), (10, 1)])
def test_the_command_fails_only_if_the_new_runs_give_another_saving(mirror, invoke, monkeypatch, powertrip_s, status):
    """Training is replaced by the committed runs, as they are or with PowerTrip made far quicker."""
    serve(mirror)
    recorded = recorded_source(committed_folder("calibrated") / "records" / "5_3_policies.csv.gz")

    def source(jobs):
        changed = [{"seconds": powertrip_s} if powertrip_s and job.policy.name == "powertrip" else {} for job in jobs]
        return [rounds.assign(**change) for rounds, change in zip(recorded(jobs), changed, strict=True)]

    monkeypatch.setattr(headline, "training_source", lambda _: source)
    done = invoke("reproduce", "--headline", "--set", f"seeds={list(range(20, 30))}")
    assert (done.returncode, "Committed, on 40 seeds" in done.stdout, "on 10 seeds" in done.stdout) == (
        status,
        True,
        True,
    )


@pytest.mark.parametrize("more", [["--set", "update_size=2GB"], ["--redraw"], ["--set", "seeds=[3]"]])
def test_the_headline_is_not_compared_with_another_experiment(invoke, more):
    done = invoke("reproduce", "--headline", *more)
    assert (done.returncode, "--headline" in done.stderr) == (2, True)
