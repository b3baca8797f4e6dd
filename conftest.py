"""Keeps tests and doctests away from the user's run store and from the network."""

import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(autouse=True, scope="session")
def _own_folders(tmp_path_factory):
    os.environ["POWERTRIP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["POWERTRIP_MIRROR"] = "no-downloads-in-tests:"
