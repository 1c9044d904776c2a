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
from .ui.notebook import hosts
from .ui.notebook.cluster_follower import follower
from .ui.notebook.view import View
from .ui.planner.editor import EDITABLE, Editor, from_numpy
from .ui.state.schema import PlannerRequest, Refusal, Replies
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
        self._replies = Replies(answered=0, last_id="", error="", refused={})
        self._held: dict[str, object] = {}
        self._last_fix: object = None
        self._cluster_fault = ""
        self._lock = threading.RLock()  # keeps an older state from overwriting a newer one
        self._versions, self._shown_version = itertools.count(1), 0
        self._editor.on_edit, self._editor.on_progress = self._follow_editor, self._publish
        self._follow_editor()
        self.on_msg(self._on_request)
        if hosts.needs_pushes_from_the_cell():
            hosts.after_each_cell(self._resend)

    @property
    def config(self) -> AlgorithmConfig:
        """The edited config, ready for `Tuner` or `build_algo()`."""
        return Plan(self._editor.planned).config

    def apply(self, fix: Fix) -> None:
        """Make one of the findings' fixes."""
        self._editor.apply(fix)

    def undo(self) -> None:
        self._editor.undo()

    def fit_to_cluster(self) -> None:
        """Shrink the config until it starts or, if it does, fill idle cores with env runners.

        A sweep that starts is never made slower.
        """
        self._editor.fit_to_cluster()

    def measure(self, budget_s: float = 120) -> None:
        """Search for faster settings in the background. Afterwards each edit shows its speed."""
        self._editor.measure(budget_s, hosts.thread_class())

    def cancel(self) -> None:
        """Stop measuring, and keep the best so far."""
        self._editor.cancel()

    @property
    def result(self) -> SpeedUp | None:
        """The fastest that any `measure` has found; None while one runs."""
        best = self._editor.best
        return SpeedUp(best) if best else None

    def close(self) -> None:
        if hasattr(self, "_editor"):  # one whose arguments were refused is closed too
            self.cancel()
            follower.remove(self._follow_cluster)
            hosts.not_after_each_cell(self._resend)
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
        values, held = self._editor.values, self._held
        refused = self._replies["refused"].items()
        # A refused text stays in its box until that setting changes.
        kept = {name: refusal for name, refusal in refused if values[name] == held[name]}
        self._replies, self._held = {**self._replies, "error": "", "refused": kept}, values
        if values["cluster"] is None and hosts.shows_widgets() and self.comm is not None:
            follower.add(self._follow_cluster)
        else:
            follower.remove(self._follow_cluster)
            self._cluster_fault = ""
        with self.hold_sync():
            self._set_plan()
            self.set_trait("python", self._editor.python)
            for name in EDITABLE:  # an observer may edit again in between
                super().set_trait(name, self._editor.values[name])
            self._publish()

    def _follow_cluster(self, glance: object) -> None:
        """Called on the follower's thread."""
        fault = ""
        try:
            if self._editor.follow_cluster(glance):
                self._publish()
                self._set_plan()
        except Exception as error:
            fault = f"This plan may be out of date: {describe_error(error)}"
        if fault != self._cluster_fault:
            self._cluster_fault = fault
            self._publish()

    def _set_plan(self) -> None:
        """Two threads set it, so each looks again after it has written."""
        written = None
        while written is not (planned := self._editor.planned):
            self.set_trait("plan", Plan(planned))
            written = planned

    def _resend(self, *_: object) -> None:
        self.send_state("_state")

    def _on_request(self, _widget: object, message: object, _buffers: object) -> None:
        request, error = PlannerRequest(), ""
        with self.hold_sync():
            try:
                request = msgspec.convert(message, PlannerRequest)
                self._carry_out(request)
            except Exception as raised:
                is_refusal = isinstance(raised, ValueError | TypeError | FileNotFoundError)
                error = str(raised) if is_refusal else describe_error(raised)
            self._reply(request, error)
            self._publish()

    def _reply(self, request: PlannerRequest, error: str) -> None:
        name = request.get("name", "")
        refused = {box: why for box, why in self._replies["refused"].items() if box != name}
        if error and name in EDITABLE and "text" in request:
            refused[name] = Refusal(text=request["text"], error=error)
        answered, last_id = self._replies["answered"] + 1, request.get("id", "")
        self._replies = Replies(answered=answered, last_id=last_id, error=error, refused=refused)

    def _apply_clicked(self, request: PlannerRequest) -> None:
        """The plan may have changed since the click, so the fix is known by its code."""
        clicked = request["code"], request.get("python", request["position"])
        if self._last_fix == (clicked, self._editor.planned):  # a double click
            return
        findings = (one for one in self._editor.planned.findings if one.code == request["code"])
        for finding in findings:
            for position, fix in enumerate(finding.fixes):
                if clicked[1] in (fix.python, position):
                    self.apply(fix)
                    self._last_fix = clicked, self._editor.planned
                    return
        raise ValueError("The plan has changed, and that fix no longer applies.")

    def _carry_out(self, request: PlannerRequest) -> None:
        match request:
            case {"do": "set"}:
                self._editor.set(request["name"], request["value"])
            case {"do": "fix"}:
                self._apply_clicked(request)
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
            case {"do": "trade"}:
                self._editor.use_trade_off(request["python"])

    def _publish(self) -> None:
        """A search and the follower call this from their own threads too."""
        version = next(self._versions)
        replies: Replies = {**self._replies, "error": self._replies["error"] or self._cluster_fault}
        state, text = self._editor.state(replies), repr(self)
        with self._lock:
            if version > self._shown_version:
                self._shown_version, self._state = version, to_json(state)
                self._set_summary(plan_summary(state, state["python"]), text)

    def __repr__(self) -> str:
        editor = self._editor
        lines = repr(Plan(editor.planned)), editor.note, editor.next_step, editor.python
        return "\n".join(filter(None, lines))

    def _ipython_display_(self) -> None:
        if hosts.shows_widgets():
            self._show_once()
        else:
            print(repr(self))
