"""The notebook's upload button."""

import pytest

from powertrip_lib import InputError
from powertrip_lib.planner.sites_template import EXAMPLE
from powertrip_lib.planner.upload_button import Uploader, uploader

BASIC = "site,power,distance_km,bandwidth_gbps\n"
JOB = {"update_size": "1 GB", "compute_time": "8 s", "critical_sites": 2}


@pytest.fixture(autouse=True)
def fresh_kernel():
    yield
    if Uploader._folder:
        Uploader._folder.cleanup()
    Uploader._folder = None


def upload(box, text):
    sent = {"name": "mine.csv", "type": "", "size": len(text), "content": memoryview(text.encode())}
    box.children[0].set_state({"value": [sent | {"last_modified": 0}]})
    return shown(box)[0]


def shown(box):
    return [output["data"]["text/plain"] for output in box.children[1].outputs]


def test_upload():
    box = uploader(**JOB)
    assert upload(box, BASIC + "a,1,0,8\nb,0.8,0,8\nweak,0.1,0,8").startswith("Use 2 of 3 sites: a, b")
    assert upload(box, BASIC + "a,7,0,8").startswith("mine.csv, row 2, column power")
    assert upload(box, BASIC + "a,1,0,8\nTotal,1,0,8") == "Note: mine.csv, row 3 is left out as a row of totals."
    assert upload(box, "owner," + BASIC + "me,a,1,0,8") == "Note: columns not used: owner."
    assert shown(box)[-1].startswith("Use 1 of 1")


def test_a_what_if_keeps_the_uploaded_table():
    box = uploader(**JOB)
    assert box.plan(EXAMPLE, **JOB, use="Ohio").sites == ["Ohio"]
    upload(box, BASIC + "a,1,0,8\nb,0.8,0,8")
    assert box.plan(EXAMPLE, **JOB | {"critical_sites": 0}).sites == ["a"]
    assert shown(uploader(**JOB | {"critical_sites": 0}))[0].startswith("Use 1 of 2 sites: a")  # the cell, run again


def test_errors_name_options_and_no_flags():
    box = uploader(preset="7b")
    with pytest.raises(InputError, match="Upload a table"):
        box.plan(preset="7b")
    assert upload(box, BASIC + "a,1,0,8").endswith("which a real job needs. Add it, or gpus_per_site.")
    assert shown(uploader()) == ['Describe the job: update_size="1.5GB" with compute_time="8s", or preset="7b".']
    with pytest.raises(InputError, match=r'needs critical_sites, or pilots .* use work="pooled"'):
        box.plan(update_size="1 GB", compute_time=8)


def test_a_refused_table_does_not_replace_a_good_one():
    box = uploader(**JOB)
    upload(box, BASIC + "a,1,0,8")
    upload(box, BASIC + "b,7,0,8")
    assert box.plan(EXAMPLE, **JOB).sites == ["a"]
