"""The page's panel as a widget. It runs in a frame, and asks the kernel only to train and to save."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anywidget
import traitlets

from powertrip_lib.widgets.essay import answers
from powertrip_lib.widgets.essay.examples import Chosen
from powertrip_lib.widgets.essay.page import as_json, framed, source
from powertrip_lib.widgets.estimate import Estimate, Scripts


class Control:
    """One of a panel's settings. Setting its `value` moves the slider."""

    def __init__(self, panel: "Panel", name: str) -> None:
        self._panel, self._name = panel, name

    @property
    def value(self) -> Any:
        return self._panel.settings[self._name]

    @value.setter
    def value(self, value: Any) -> None:
        self._panel.settings = self._panel.scripts.changed(self._panel.settings, self._name, value)


class Panel(anywidget.AnyWidget):
    """All controls, or those that are named. Where widgets cannot run, a still picture shows instead."""

    _esm = source("frame.js")
    html = traitlets.Unicode().tag(sync=True)
    settings: Any = traitlets.Dict().tag(sync=True)
    results: Any = traitlets.List().tag(sync=True)

    def __init__(
        self, scripts: Scripts, controls: list[str] | None = None, folder: Path = Path(), background: bool | None = None
    ) -> None:
        super().__init__(html=framed(scripts.numbers, controls), settings=scripts.start)
        self.scripts, self.folder, self._stopped = scripts, folder, set[str]()
        self.size, self.k, self.alpha, self.beta = (Control(self, name) for name in ("size", "k", "alpha", "beta"))
        # Colab shows nothing that a thread changes after its cell has ended.
        self.background = "google.colab" not in sys.modules if background is None else background
        self.on_msg(self._take)

    def present(self) -> Estimate:
        """The setting that the controls describe."""
        return Estimate(self.scripts, self.settings)

    @property
    def picture(self) -> SimpleNamespace:
        """Its `value` is the charts as they are now, in SVG."""
        return SimpleNamespace(value=self.scripts.value(f"still(settings, {as_json(self.results)})", self.settings))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still = {"image/svg+xml": self.picture.value, "text/plain": "Run this cell to move the sliders."}
        live, _ = super()._repr_mimebundle_(**options) or ({}, {})
        return live | still

    def _take(self, _panel: object, message: dict[str, Any], _buffers: object) -> None:
        if message["ask"] == "stop":
            self._stopped.add(message["id"])
        elif message["ask"] == "train" and self.background:
            threading.Thread(target=self._answer, args=[message], daemon=True).start()
        else:
            self._answer(message)

    def _answer(self, message: dict[str, Any]) -> None:
        def tell(**news: object) -> None:
            if message["id"] in self._stopped:
                raise KeyboardInterrupt
            self.send({"id": message["id"], "news": news})

        try:
            chosen = Chosen(**message["chosen"])
            scenario = chosen.scenario(self.scripts.offered)
            if message["ask"] == "save":
                answers.save(self.folder, scenario, chosen.k, chosen.seed, tell)
            else:
                answers.train(scenario, chosen.k, chosen.seed, tell)
        except (Exception, KeyboardInterrupt) as error:  # a thread's traceback would go unseen
            self.send({"id": message["id"], "news": {"problem": str(error) or "It was interrupted."}})
        finally:
            self.send({"id": message["id"]})
