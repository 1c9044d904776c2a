"""`Planner`: tune a config by hand before `.fit()`."""

import itertools
import threading

import msgspec
import traitlets

from .adapter.ray_types import AlgorithmConfig
from .common.findings import Fix
from .common.words import describe_error
from .inputs.configs import read_source
from .plans import Plan
from .speed import SpeedUp
from .ui.editor import EDITABLE, Editor, from_numpy
from .ui.notebook import hosts
from .ui.notebook.view import View
from .ui.state import PlannerRequest
from .ui.static.assets import to_json
from .ui.static.summary import plan_summary


def _setting() -> traitlets.Any:
    return traitlets.Any(None).tag(sync=True, setting=True)


class Planner(View):
    """A widget that plans again at each edit. Its settings are traits, to observe and link.

    The arguments are those of `rlwidget.plan`. A setting that is searched over reads None.
    """

    num_env_runners = _setting()
    num_envs_per_env_runner = _setting()
    num_cpus_per_env_runner = _setting()
    num_gpus_per_env_runner = _setting()
    evaluation_num_env_runners = _setting()
    evaluation_interval = _setting()
    evaluation_parallel_to_training = _setting()
    num_cpus_per_eval_runner = _setting()
    num_gpus_per_eval_runner = _setting()
    num_learners = _setting()
    num_cpus_per_learner = _setting()
    num_gpus_per_learner = _setting()
    num_aggregator_actors_per_learner = _setting()
    num_cpus_for_main_process = _setting()
    num_gpus = _setting()
    placement_strategy = _setting()

    cluster = traitlets.Any(None)
    launch = traitlets.Any(None)
    plan = traitlets.Instance(Plan, read_only=True)
    python = traitlets.Unicode(read_only=True, help="The edits so far, as Python.")

    def __init__(
        self, config: object, cluster: object = None, launch: str = "tune", algorithm: object = None
    ) -> None:
        self._editor = Editor(read_source(config, algorithm), cluster, launch)
        super().__init__("planner")
        self._error, self._answered = "", 0
        self._lock = threading.RLock()  # keeps an older state from overwriting a newer one
        self._versions, self._shown_version = itertools.count(1), 0
        self._editor.on_edit, self._editor.on_progress = self._follow_editor, self._publish
        self._follow_editor()
        self.on_msg(self._on_request)

    @property
    def config(self) -> AlgorithmConfig:
        """The edited config, ready for `Tuner` or `build_algo()`."""
        return self.plan.config

    def apply(self, fix: Fix) -> None:
        """Make one of the findings' fixes."""
        self._editor.apply(fix)

    def undo(self) -> None:
        self._editor.undo()

    def fit_to_cluster(self) -> None:
        """Shrink the config until it starts or, if it does, fill idle cores with env runners."""
        self._editor.fit_to_cluster()

    def measure(self, budget_s: float = 120) -> None:
        """Search for faster settings in the background. Afterwards each edit shows its speed."""
        self._editor.measure(budget_s, hosts.thread_class())

    def cancel(self) -> None:
        """Stop measuring, and keep the best so far."""
        self._editor.cancel()

    @property
    def result(self) -> SpeedUp | None:
        """What `measure` found; None until it has ended."""
        search = self._editor.search
        return SpeedUp(search) if search and search.is_done else None

    def close(self) -> None:
        if hasattr(self, "_editor"):  # one whose arguments were refused is closed too
            self.cancel()
        super().close()

    def __setattr__(self, name: str, value: object) -> None:
        if name in EDITABLE:
            self.set_trait(name, value)
        else:
            super().__setattr__(name, value)

    def set_trait(self, name: str, value: object) -> None:
        """An edit is planned before anyone hears of it. The editor then sets all the traits."""
        if name not in EDITABLE:
            super().set_trait(name, value)
        elif not self._editor.set(name, from_numpy(value)):
            super().set_trait(name, from_numpy(value))

    def _follow_editor(self) -> None:
        self._error = ""
        with self.hold_sync():
            self.set_trait("plan", Plan(self._editor.planned))
            self.set_trait("python", self._editor.python)
            for name in EDITABLE:  # an observer may edit again in between
                super().set_trait(name, self._editor.values[name])
            self._publish()

    def _on_request(self, _widget: object, message: object, _buffers: object) -> None:
        self._answered += 1
        with self.hold_sync():
            try:
                self._error = ""
                self._carry_out(msgspec.convert(message, PlannerRequest))
            except Exception as error:
                is_refusal = isinstance(error, ValueError | TypeError)
                self._error = str(error) if is_refusal else describe_error(error)
            self._publish()

    def _carry_out(self, request: PlannerRequest) -> None:
        match request:
            case {"do": "set"}:
                self._editor.set(request["name"], request["value"])
            case {"do": "fix"}:
                finding = next(one for one in self.plan.findings if one.code == request["code"])
                self.apply(finding.fixes[request["position"]])
            case {"do": "measure"}:
                self.measure(request["budget"])
            case {"do": "undo"}:
                self.undo()
            case {"do": "fit"}:
                self.fit_to_cluster()
            case {"do": "cancel"}:
                self.cancel()
            case {"do": "adopt"}:
                self._editor.use_best()

    def _publish(self) -> None:
        """A search calls this from its own thread too."""
        version = next(self._versions)
        state, text = self._editor.state(self._error, self._answered), repr(self)
        with self._lock:
            if version > self._shown_version:
                self._shown_version, self._state = version, to_json(state)
                self._set_summary(plan_summary(state, state["python"]), text)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [repr(self.plan), self.python]))

    def _ipython_display_(self) -> None:
        if hosts.shows_widgets():
            self._show_once()
        else:
            print(repr(self))
