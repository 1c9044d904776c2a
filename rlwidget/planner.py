"""`Planner`: tune a config by hand before `.fit()`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

import traitlets

from .advice.plan.findings import fitted
from .common.findings import Fix
from .common.settings import Settings
from .common.words import describe_error
from .planning.needs import check_setting, eval_value
from .planning.source import Source, read_source
from .planning.variants import searched_values
from .planning.what_if import PRESETS, as_text, resolve_cluster
from .plans import Plan
from .search.search import Search
from .speed import SpeedUp
from .ui.notebook import hosts
from .ui.notebook.view import View
from .ui.search_state import estimate_state, search_state
from .ui.static.assets import to_json
from .ui.static.summary import plan_summary

_MOST_UNDOS = 200


class _Planned(traitlets.Any):
    """A trait whose every change is planned before anyone hears of it."""

    def set(self, planner: Any, value: Any) -> None:
        value = value.item() if hasattr(value, "item") else value  # NumPy's numbers
        planner._set(self.name, value)

    def store(self, planner: Any, value: Any) -> None:
        super().set(planner, value)


def _setting() -> Any:
    return _Planned(None).tag(sync=True, setting=True)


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

    cluster: Any = _Planned(None)
    launch: Any = _Planned(None)
    plan: Any = traitlets.Instance(Plan, read_only=True)
    python: Any = traitlets.Unicode(read_only=True, help="The edits so far, as Python.")

    def __init__(
        self, config: Any, cluster: Any = None, launch: str = "tune", algorithm: Any = None
    ) -> None:
        first = Plan(read_source(config, algorithm), resolve_cluster(cluster), launch)
        self._lock = threading.RLock()
        self._values: dict[str, Any] = {}
        super().__init__("planner")
        self._history: list[tuple[Source, Any, str]] = []
        self._search: Search | None = None
        self._error, self._answered = "", 0
        self._adopt(first, cluster)
        self.on_msg(self._on_request)

    @property
    def config(self) -> Any:
        """The edited config, ready for `Tuner` or `build_algo()`."""
        return self.plan.config

    def apply(self, fix: Fix) -> None:
        """Make one of the findings' fixes."""
        self._step_to(self.plan.apply(fix), self.cluster)

    def undo(self) -> None:
        if self._history:
            source, cluster, launch = self._history.pop()
            self._adopt(Plan(source, resolve_cluster(cluster), launch), cluster)

    def fit_to_cluster(self) -> None:
        """Shrink the config until it starts or, if it does, fill idle cores with env runners."""
        self._edit(fitted(self.plan._source, self.plan._outcomes))

    def measure(self, budget_s: float = 120) -> None:
        """Search for faster settings in the background. Afterwards each edit shows its speed."""
        if self._search and not self._search.is_done:
            raise ValueError("A measurement is running already.")
        if self.cluster is not None:
            raise ValueError("Only a real cluster can be measured. Choose “this cluster” first.")
        self._search = Search(self.plan._source, self.launch, budget_s, on_change=self._publish)
        hosts.thread_class()(target=self._search.run, name="rlwidget-search", daemon=True).start()

    def cancel(self) -> None:
        """Stop measuring, and keep the best so far."""
        if self._search:
            self._search.cancel()

    @property
    def result(self) -> SpeedUp | None:
        """What `measure` found; None until it has ended."""
        return SpeedUp(self._search) if self._search and self._search.is_done else None

    def close(self) -> None:
        if getattr(self, "_search", None):
            self.cancel()
        super().close()

    def _set(self, name: str, value: Any) -> None:
        if name in self._values and value == self._values[name]:
            self.traits()[name].store(self, value)
        elif name == "cluster":
            self._step_to(Plan(self.plan._source, resolve_cluster(value), self.launch), value)
        elif name == "launch":
            self._step_to(Plan(self.plan._source, self.plan._cluster, value), self.cluster)
        else:
            check_setting(name, value)
            self._edit({name: value})

    def _edit(self, settings: Settings) -> None:
        if settings:
            source = self.plan._source.changed(settings)
            self._step_to(Plan(source, resolve_cluster(self.cluster), self.launch), self.cluster)

    def _step_to(self, plan: Plan, cluster: Any) -> None:
        self._history.append((self.plan._source, self.cluster, self.launch))
        del self._history[:-_MOST_UNDOS]
        self._adopt(plan, cluster)

    def _adopt(self, plan: Plan, cluster: Any) -> None:
        needs, searched = plan._worst.needs, searched_values(plan._source)
        settings = {name: eval_value(needs, name) for name in self.trait_names(setting=True)}
        settings = {name: getattr(v, "item", lambda v=v: v)() for name, v in settings.items()}
        self._values = settings | dict.fromkeys(searched.keys() & settings.keys())
        self._values |= {"cluster": cluster, "launch": plan.launch}
        self._error = ""
        with self.hold_sync():
            self.set_trait("plan", plan)
            self.set_trait("python", plan._source.python(plan._source.effective_changes))
            for name in self._values:  # an observer may edit again in between
                self.traits()[name].store(self, self._values[name])
            self._publish()

    def _on_request(self, _: Any, request: Mapping[str, Any], __: Any) -> None:
        def fix() -> None:
            finding = next(f for f in self.plan.findings if f.code == request["code"])
            self.apply(finding.fixes[request["position"]])

        def edit() -> None:
            if request["name"] not in self._values:
                raise ValueError(f"The planner has no setting {request['name']!r}.")
            self._set(request["name"], request["value"])

        actions: dict[str, Callable[[], None]] = {
            "set": edit,
            "fix": fix,
            "undo": self.undo,
            "fit": self.fit_to_cluster,
            "measure": lambda: self.measure(request["budget"]),
            "cancel": self.cancel,
            "adopt": lambda: self._edit(self._search.changes if self._search else {}),
        }
        self._answered += 1
        with self.hold_sync():
            try:
                self._error = ""
                actions[request["do"]]()
            except Exception as error:
                is_refusal = isinstance(error, ValueError | TypeError)
                self._error = str(error) if is_refusal else describe_error(error)
            self._publish()

    def _publish(self) -> None:
        with self._lock:  # a search publishes from its own thread
            plan, search = self.plan, self._search
            is_real = plan._cluster.kind != "what-if"
            state = plan._view_state | {
                "settings": {name: self._values[name] for name in self.trait_names(setting=True)},
                "new_stack": bool(plan._worst.needs["enable_rl_module_and_learner"]),
                "cluster_text": "" if is_real else as_text(plan._cluster),
                "presets": PRESETS,
                "python": self.python,
                "can_undo": bool(self._history),
                "error": self._error,
                "answered": self._answered,
                "search": search and search_state(search),
                "estimate": search and is_real and estimate_state(search, plan._worst),
            }
            self._state = to_json(state)
            self._set_summary(plan_summary(state, self.python), repr(self))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [repr(self.plan), self.python]))

    def _ipython_display_(self) -> None:
        if hosts.shows_widgets():
            self._show_once()
        else:
            print(repr(self))
