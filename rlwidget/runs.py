"""`watch`: what is every worker doing, and where does the time go?"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from .accounting.table import breakdown_table
from .adapter import algorithms, configs, connection
from .adapter.ray_types import Algorithm, AlgorithmConfig, Tuner
from .advice.run.findings import review
from .common.files import FilePath, real_path, write_atomically
from .common.findings import Finding
from .comparison import Comparison, details_of
from .dashboards.sinks import Dashboards, DashboardSink, OnFinding, OnIteration
from .recording import frames, reading, writing
from .recording.hotspots import hotspots
from .recording.store import Recording
from .ui.notebook import hosts
from .ui.notebook.run_display import RunDisplay
from .ui.text.run import run_text
from .watching.file_session import FileSession, FileTarget
from .watching.session import BaseSession, Fresh, Session
from .watching.sinks import FileSink, LogSink
from .watching.targets import AlgorithmTarget, CellTarget, ClusterTarget, Target, TunerTarget

if TYPE_CHECKING:
    import altair as alt

T = TypeVar("T")
_watched: dict[Run, tuple[BaseSession, RunDisplay]] = {}


def watch(
    target: Algorithm | Tuner | FilePath | None = None,
    save_to: FilePath | None = None,
    profile: bool = True,
    tensorboard: FilePath | None = None,
    on_iteration: OnIteration | None = None,
    on_finding: OnFinding | None = None,
) -> Run:
    """Start watching. In a notebook the view shows itself; in a script, findings are logged.

    Args:
        target: A built algorithm, a Tuner before `.fit()`, the path of an .rlrun file that another
            process writes or will write, or None for every RLlib worker and placement group in
            the cluster. A target that is watched already gives the same run.
        save_to: A file that is written as the run goes, for `rlwidget.load`. One that is there
            already is kept as NAME.1.rlrun.
        profile: Whether to sample the workers' stacks, for `run.hotspots` and the flame graph.
        tensorboard: A folder for event files with each trial's times, load and findings.
        on_iteration: Gets a flat dict of numbers for each iteration, on a thread of its own.
        on_finding: Gets each new finding once, on a thread of its own.
    """
    if isinstance(target, str | os.PathLike):
        target = _path_to_follow(target, save_to)
    else:
        _check(target)
    dashboards = Dashboards(tensorboard, on_iteration, on_finding)
    _make_way(save_to)
    for run in attached_runs():
        session, display = _watched[run]
        if session.target.watches(target):
            if target is not None and session.target.log.profiles and not profile:
                raise ValueError("It is watched with a profile already. Call run.detach() first.")
            paths = [sink.path for sink in session.sinks if isinstance(sink, FileSink)]
            if save_to is not None and real_path(save_to) not in paths:
                session.sinks.append(FileSink(session.recording, save_to))
            _add_dashboards(session, dashboards)
            display.show()
            return run
    if isinstance(target, Path):
        return _begin(FileSession(FileTarget(target)), dashboards)
    if target is None:
        return _start(ClusterTarget(profile), save_to, dashboards)
    kind = AlgorithmTarget if algorithms.is_algorithm(target) else TunerTarget
    return _start(kind(target, profile), save_to, dashboards)


@contextmanager
def watching_everything(
    before_build: Callable[[Algorithm, AlgorithmConfig], None],
    save_to: FilePath | None = None,
    profile: bool = True,
    tensorboard: FilePath | None = None,
) -> Iterator[Run]:
    """Watch whatever is built, trained or fitted inside the block."""
    _make_way(save_to)
    with _start(CellTarget(before_build, profile), save_to, Dashboards(tensorboard)) as run:
        yield run


def _make_way(save_to: FilePath | None) -> None:
    hosts.close_earlier_views()
    if save_to is not None:
        for session, _ in list(_watched.values()):
            session.catch_up()  # one whose algorithm has just stopped then lets go of its file


def _start(target: Target, save_to: FilePath | None, dashboards: Dashboards) -> Run:
    target.cell_name = hosts.cell_name
    session = Session(target, review)
    if save_to is not None:  # first, so that a bad path leaves nothing attached
        session.sinks.append(FileSink(session.recording, save_to))
    return _begin(session, dashboards)


def _add_dashboards(session: BaseSession, dashboards: Dashboards) -> None:
    """One that it has already is not told twice."""
    there = [sink.destination for sink in session.sinks if isinstance(sink, DashboardSink)]
    session.sinks += [
        one for one in dashboards.sinks(session.recording) if one.destination not in there
    ]


def _begin(session: BaseSession, dashboards: Dashboards) -> Run:
    _add_dashboards(session, dashboards)
    if not hosts.shows_widgets():
        session.sinks.append(LogSink())
    display = RunDisplay(session.recording, session)
    run = Run(session.recording, session, display)
    _watched[run] = session, display
    session.start(hosts.thread_class())
    display.show()
    return run


def attached_runs() -> list[Run]:
    for run, (session, _) in list(_watched.items()):
        if session.has_ended:
            del _watched[run]
    return [run for run in _watched if run.is_attached]


def _path_to_follow(given: FilePath, save_to: FilePath | None) -> Path:
    path = Path(given).expanduser().absolute()
    if path.suffix != ".rlrun" and not path.is_file():
        raise TypeError(
            f"Cannot watch {given!r:.80}: it is not a built Algorithm, a Tuner or an .rlrun file."
        )
    if save_to is not None:
        raise ValueError(
            "A file that is followed needs no save_to. For a copy, use run.save(path)."
        )
    return path


def _check(target: object) -> None:
    if connection.is_client():
        raise RuntimeError(connection.CLIENT_MESSAGE)
    if algorithms.is_algorithm(target):
        if algorithms.is_stopped(target):
            raise ValueError(
                f"This {type(target).__name__} has been stopped, so there is nothing to watch. "
                "Build another with config.build_algo()."
            )
        with connection.session() as session:
            if session is None and any(algorithms.remote_workers(target)):
                raise ValueError(
                    f"Ray was shut down, and this {type(target).__name__}'s workers with it. "
                    "Build another with config.build_algo()."
                )
    elif configs.is_config(target) or isinstance(target, dict):
        raise TypeError(
            "watch() takes a built algorithm, not a config. Use watch(config.build_algo()), "
            "or plan(config) to see what it would reserve."
        )
    elif target is not None and not configs.is_tuner(target):
        raise TypeError(f"Cannot watch {target!r:.80}: it is not a built Algorithm or a Tuner.")


def load(path: FilePath) -> Run:
    """Open a saved run, also one that is still being written. Ray is not imported."""
    return Run(reading.load(path))


class Run:
    """What `watch` has recorded, or `load` has read. Times count from `started_at`."""

    def __init__(
        self,
        recording: Recording,
        session: BaseSession | None = None,
        display: RunDisplay | None = None,
    ) -> None:
        self._recording, self._session = recording, session
        self._display = display or RunDisplay(recording, None)

    def _catch_up(self, fresh: Fresh) -> None:
        if self._session:
            self._session.catch_up(fresh)

    def _read(self, reader: Callable[[Recording], T], fresh: Fresh = Fresh.DATA) -> T:
        self._catch_up(fresh)
        with self._recording.lock:
            return reader(self._recording)

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp(self._recording.started_at, timezone.utc)

    @property
    def iterations(self) -> pd.DataFrame:
        """One row per iteration. Its phase columns add up to `total_s`."""
        return self._read(frames.iterations)

    @property
    def trials(self) -> pd.DataFrame:
        """One row per trial or built algorithm, with a column for each setting that Tune varies."""
        return self._read(frames.trials)

    @property
    def returns(self) -> pd.DataFrame:
        """Each module's return in each iteration."""
        return self._read(frames.returns)

    @property
    def learning(self) -> pd.DataFrame:
        """Each module's updates, loss, entropy and the like in each iteration."""
        return self._read(frames.learning)

    @property
    def spans(self) -> pd.DataFrame:
        """What each worker did, and when. A summarised span has a `count` above 1."""
        return self._read(frames.spans)

    @property
    def breakdown(self) -> pd.DataFrame:
        """Each trial's wall time as a tree: a row is a node, and its children add up to it."""
        return self._read(breakdown_table)

    @property
    def hotspots(self) -> pd.DataFrame:
        """Each function's time by role and phase, from samples; the most time of its own first."""
        return self._read(hotspots)

    @property
    def usage(self) -> pd.DataFrame:
        """Each worker's CPU, memory and GPU over time."""
        return self._read(frames.usage)

    @property
    def gpus(self) -> pd.DataFrame:
        """Each card over time. `gpu_util` is a share from 0 to 1."""
        return self._read(frames.gpus)

    @property
    def bundles(self) -> pd.DataFrame:
        """A row each time that a bundle's state, node or worker changes."""
        return self._read(frames.bundles)

    @property
    def findings(self) -> list[Finding]:
        """The findings that hold now, or held when the run ended; the most important first."""
        periods = self._read(Recording.active_findings, Fresh.FINDINGS)
        return [period.in_full for period in periods]

    @property
    def history(self) -> pd.DataFrame:
        """Every finding that has stood. `end_s` is NaN for one that still does."""
        return self._read(frames.history, Fresh.FINDINGS)

    @property
    def ending(self) -> str | None:
        """None while it runs; else "finished", "failed", "interrupted", "killed" or "cut-off"."""
        ending = self._read(lambda recording: recording.ending)
        return ending.how if ending else None

    @property
    def notices(self) -> list[str]:
        """What happened to the run, and rlwidget's own faults, oldest first."""
        return self._read(lambda recording: [notice.text for notice in recording.notices])

    @property
    def is_attached(self) -> bool:
        return bool(self._session and self._session.is_attached)

    def chart(
        self, kind: str = "timeline", trial: str | None = None, x: str = "env_steps"
    ) -> alt.Chart:
        """A chart: timeline, phases, breakdown, flame, usage, learning, bundles or return.

        The first six are of one trial, or of the last 12. `x` is what returns are drawn against:
        "env_steps" or "time".
        """
        from .ui.static.charts import run_chart

        return self._read(lambda recording: run_chart(recording, kind, trial, x))

    def compare(
        self, other: Run, *more: Run | Sequence[str], names: Sequence[str] | None = None
    ) -> Comparison:
        """What has changed from this run to others. Two are "before" and "after" by default."""
        if len(more) == 1 and names is None and isinstance(more[0], tuple | list):
            names = more[0]
            more = ()
        given = [self, other, *more]
        runs = [run for run in given if isinstance(run, Run)]
        if len(runs) < len(given):
            wrong = next(one for one in given if not isinstance(one, Run))
            raise TypeError(f"compare() takes another run, not {wrong!r:.80}.")
        if names is None:
            names = [f"run {n + 1}" for n in range(len(runs))] if more else ("before", "after")
        if isinstance(names, str) or not len(set(names)) == len(names) == len(runs):
            how_many = len(runs) if more else "two"
            raise ValueError(f"names must be {how_many} different names, not {names!r}.")
        named = dict(zip(names, runs, strict=True))
        iterations = {name: run.iterations for name, run in named.items()}
        return Comparison(
            iterations, {name: Run._read(run, details_of) for name, run in named.items()}
        )

    def save(self, path: FilePath) -> None:
        """Write one file for `rlwidget.load`. If that fails, the old file stays whole."""
        self._catch_up(Fresh.FINDINGS)
        writing.save(self._recording, path)

    def to_html(self, path: FilePath | None = None) -> str:
        """One interactive page that needs no network and no kernel; written to `path` if given."""
        from .ui.state.run import RunState
        from .ui.static.export import export_page
        from .ui.static.summary import dated_run_summary

        state = self._read(
            lambda run: RunState(run, is_export=True).snapshot({}, ended=True), Fresh.FINDINGS
        )
        title = next((trial["title"] for trial in state["trials"]), "") or "A run"
        return export_page(title, "run", state, self._read(dated_run_summary), path)

    def to_trace(self, path: FilePath) -> None:
        """Write the spans and the load as Chrome's trace events, for ui.perfetto.dev."""
        from .ui.static.trace import trace_json

        write_atomically(path, self._read(trace_json).encode())

    def detach(self) -> None:
        """Remove all that watching installed. The algorithm goes on, and the data stays."""
        if self._session:
            self._session.end()
        attached_runs()

    def __enter__(self) -> Run:
        return self

    def __exit__(
        self, kind: object = None, raised: BaseException | None = None, *_: object
    ) -> None:
        if self._session:
            self._session.tell_ending(raised)
        self.detach()

    def __repr__(self) -> str:
        return self._read(run_text, Fresh.FINDINGS)

    def _ipython_display_(self) -> None:
        if hosts.shows_widgets():
            self._display.show()
        else:
            print(repr(self))

    def _display_(self) -> object:  # marimo
        return self._display.widget()
