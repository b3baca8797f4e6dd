"""Widgets. They answer from a fitted model, load no torch until asked to train, and each has a still picture."""

from powertrip_lib.planner.upload_button import uploader
from powertrip_lib.widgets.explorer import explore, ranking_widget, round_widget, valley_widget

__all__ = ["explore", "ranking_widget", "round_widget", "uploader", "valley_widget"]
