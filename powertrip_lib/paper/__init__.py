"""What a notebook needs beside the library: its parameters, a `Study` that keeps its figures, and prose."""

from powertrip_lib.paper.figure_files import latex_table
from powertrip_lib.paper.notebook_parameters import check_parameters
from powertrip_lib.paper.notebook_prose import readable, say
from powertrip_lib.paper.reported import beside_paper
from powertrip_lib.paper.scorecard import scorecard
from powertrip_lib.paper.study import Study
from powertrip_lib.paper.world_fit import fit_world, fitted_worlds
from powertrip_lib.paper.world_verdicts import judge_worlds

__all__ = [
    "Study",
    "beside_paper",
    "check_parameters",
    "fit_world",
    "fitted_worlds",
    "judge_worlds",
    "latex_table",
    "readable",
    "say",
    "scorecard",
]
