"""What the front end is sent. `make bundle` makes `js/src/state.ts` from these types."""

from typing import Annotated, Literal, TypedDict

from ...common.findings import Severity
from ...common.rows import (
    CardRow,
    IterationRow,
    LearningRow,
    ResultRow,
    ReturnRow,
    SpanRow,
    UsageRow,
)
from ...common.states import TrialLaunch, Verdict
from ...recording.model import Card, Change, Mark, Notice, Process


class FixState(TypedDict):
    action: str
    cost: str
    python: str
    applies: bool  # whether a click can make it


class FindingState(TypedDict):
    code: str
    severity: Severity
    message: str
    headline: str  # what a first line says of it
    fixes: list[FixState]
    trial: str | None


class Chip(TypedDict):
    """A run of equal bundles along a node's bar."""

    role: str
    trial: str
    first: int  # the first one's number among its role; 0 if they have none
    at: float
    each: float
    count: int


class ResourceRow(TypedDict):
    resource: str
    total: float
    busy: float  # held by others
    used: float
    chips: list[Chip]


class NodeRows(TypedDict):
    name: str
    alike: int  # more nodes that look the same
    rows: list[ResourceRow]


class Unplaced(TypedDict):
    role: str
    needs: str
    trial: str
    count: int


class NodeMap(TypedDict):
    nodes: list[NodeRows]
    hidden: int
    unplaced: list[Unplaced]


class VariantState(TypedDict):
    label: str
    verdict: Verdict
    needs: str
    trials: str  # how many, or which share


class PlanState(TypedDict):
    title: str
    headline: str
    details: str  # the sentences for which the headline has no room
    verdict: Verdict
    launch: str
    cluster: str
    read: list[str]  # what was read from files, and what to know of them
    map: NodeMap
    left_over: str
    findings: list[FindingState]
    variants: list[VariantState]
    invalid: list[str]  # a search space's invalid variants, a line for each reason


class CandidateState(TypedDict):
    label: str
    status: str
    reason: str
    best: bool
    figure: str  # its speed or its time; empty until it is measured
    phases: dict[str, float] | None  # in the search's `unit`


class TradeOffState(TypedDict):
    label: str
    speedup: float  # over the original
    change: str  # in what is learned or reported
    python: str


class SearchState(TypedDict):
    as_of: float  # Unix time
    headline: str
    done: bool
    elapsed: float
    budget: float
    notes: list[str]
    python: str
    unit: str
    caption: str  # of the bars
    candidates: list[CandidateState]
    trade_offs: list[TradeOffState]


class EstimateState(TypedDict):
    headline: str
    measured: bool
    details: list[str]


class Refusal(TypedDict):
    text: str  # as it was typed
    error: str


class Replies(TypedDict):
    """What has become of the browser's requests."""

    answered: int  # how many of them this state reflects
    last_id: str  # of the last one
    error: str  # why the last one was refused
    refused: dict[str, Refusal]  # by the name of each box that holds a refused text


class PlannerState(PlanState, Replies):
    as_of: float  # Unix time
    settings: dict[str, object]
    has_config: bool  # a function that Tune runs may have none
    new_stack: bool
    cluster_text: str  # empty for the real cluster
    presets: dict[str, str]
    python: str
    note: str  # what the last edit did that its controls do not show
    searched: list[str]  # the settings that are searched over
    shrinks_sweep: bool  # fitting it to the cluster would
    cannot_measure: str  # why
    can_undo: bool
    best_changes: list[str]  # what "Use the best" would change, a line for each setting
    next_step: str
    search: SearchState | None
    estimate: EstimateState | None


class Series(TypedDict):
    """To save bytes, a row is a list. The snapshot's `columns` names its values."""

    id: int
    table: str
    rows: list[list[float | None]]


Sample = tuple[float, int, int]  # its time, its position in `stacks`, and its milliseconds


class FlameTree(TypedDict):
    stacks: list[tuple[int, int]]  # the innermost node: with others' code folded, and in full
    nodes: list[tuple[int, int]]  # the node that calls it or -1, and its label
    labels: list[tuple[str, str, str]]  # a name, a file and line, and an owner or "part"


class LaneState(TypedDict):
    id: int
    name: str
    is_thread_of_main: bool
    changes: list[Change]
    process: Process | None
    gpu_note: str
    usage: Annotated[Series, UsageRow]
    spans: dict[str, Annotated[Series, SpanRow]]
    samples: dict[str, list[Sample]]  # by phase


class Totals(TypedDict):
    """Of a role whose workers are not all sent."""

    cpu_cores: float | None
    memory_bytes: float | None
    cpu_reserved: float
    gpu_reserved: float


class RoleState(TypedDict):
    role: str
    count: int
    totals: Totals | None
    lanes: list[LaneState]


class BreakdownRow(TypedDict):
    depth: int
    kind: str
    name: str
    where: str  # a function's file and line
    seconds: float
    share: float  # of the whole stretch
    mostly: str  # of a leaf: "computing", "blocked" or "core_wait", if that is known
    phase: str  # for its colour
    profiles: list[str]  # the phases whose flame graph tells more


class BreakdownState(TypedDict):
    time: float  # from which a replay shows it
    start: float
    end: float
    title: str
    rows: list[BreakdownRow]  # each below its parent


class FirstLineState(TypedDict):
    time: float  # from which a replay shows it
    text: str
    severity: Severity | None


class TrialState(TypedDict):
    name: str
    title: str
    launch: TrialLaunch
    changes: list[Change]
    note: str  # what it waits for now, or why it failed
    sweep: str | None
    settings: list[str]  # in the order of the sweep's
    marks: list[Mark]
    iterations: Annotated[Series, IterationRow]
    results: Annotated[Series, ResultRow]
    returns: dict[str, Annotated[Series, ReturnRow]]  # by module
    learning: dict[str, Annotated[Series, LearningRow]]  # likewise
    breakdowns: list[BreakdownState]  # while the run goes on, only the latest
    first_lines: list[FirstLineState]  # likewise
    roles: list[RoleState]


class SweepState(TypedDict):
    name: str
    counts: str
    to_be_made: str
    settings: list[str]  # that Tune varies
    metric: str  # empty if trials are judged by their returns
    mode: str
    best: str | None  # the trial
    is_over: bool


class TrialNews(TypedDict):
    changes: list[Change]
    note: str
    first_lines: list[FirstLineState]


class CardState(TypedDict):
    card: Card
    readings: Annotated[Series, CardRow]


class PlacementState(TypedDict):
    time: float
    holds_any: bool
    map: NodeMap


class PeriodState(TypedDict):
    finding: FindingState
    since: float
    until: float | None
    marks: dict[str, str]  # a word for each worker that it is about


class Snapshot(TypedDict):
    sequence: int
    started_at: float  # Unix time
    now: float
    ended: bool
    columns: dict[str, list[str]]  # by table
    trial_count: int
    trials: list[TrialState]
    sweep: SweepState | None
    placements: list[PlacementState]
    cards: list[CardState]
    findings: list[PeriodState]  # the most important one first
    first_lines: list[FirstLineState]
    flames: FlameTree
    notices: list[Notice]


class Tail(TypedDict):
    """All that has come since the snapshot of the same `sequence`."""

    sequence: int
    now: float
    rows: dict[int, list[list[float | None]]]  # by the series' id
    open: dict[int, dict[str, float]]  # by the lane's id: when each open phase began
    news: dict[str, TrialNews]  # by trial; a large sweep's snapshots are far apart
    sweep: SweepState | None
    first_lines: list[FirstLineState]


class Focus(TypedDict, total=False):
    """The browser's request for a finer look."""

    trial: str
    start: float
    end: float


class PlannerRequest(TypedDict, total=False):
    do: Literal["set", "fix", "measure", "undo", "fit", "cancel", "adopt", "trade"]
    id: str
    name: str  # to set: a setting, "cluster" or "launch"
    value: object
    text: str  # as the value was typed
    code: str  # to fix: the finding, and the position among its fixes
    position: int
    python: str  # of the fix or trade-off clicked; another may have taken its place
    budget: float  # to measure, in seconds
