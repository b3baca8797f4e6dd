"""Which seeds find k*, and which judge it. Those of the calibrated world were fixed before any of their runs."""

SEARCH = tuple(range(10, 20))
JUDGE = tuple(range(20, 60))
FEW = 8  # of the judging seeds, for the rivals that are far from the best, and for Fig. 14
WORLDS = 12  # of the judging seeds, for each of the other worlds
