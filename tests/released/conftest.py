collect_ignore_glob = ["*/make_fixtures.py"]  # each imports the modules of its release
