import errno

import pandas as pd
import pytest

from powertrip_lib.base.files import atomic, write_csv


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"site": ["=1+1", "a"], "@x": [-1.5, 2]}))
    assert (tmp_path / "t.csv").read_text() == "site,'@x\n'=1+1,-1.5\na,2\n"


@pytest.mark.parametrize(
    ("number", "remedy"), [(errno.ENOSPC, "Free some space"), (errno.EACCES, "Choose a folder that you may write to")]
)
def test_a_failed_write_names_the_file_and_the_remedy(tmp_path, number, remedy):
    with pytest.raises(OSError, match=f"Cannot write .*a.txt: why. {remedy}"), atomic(tmp_path / "a.txt") as partial:
        partial.write_text("ne")
        raise OSError(number, "why", str(partial))
    assert list(tmp_path.iterdir()) == []
