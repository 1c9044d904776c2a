"""The rows of a recording. Tracers, the store, the file and the browser all take them from here.

Times are in seconds, and NaN is unknown. A column's type says how rows are summarised.
"""

import math
from dataclasses import dataclass
from typing import Annotated

Sum = Annotated[float, "sum"]
Mean = Annotated[float, "mean"]  # weighted by time
Last = Annotated[float, "last"]
Key = Annotated[float, "key"]  # rows that differ in it are never merged


@dataclass
class Row:
    start_s: Annotated[float, "min"]
    end_s: Annotated[float, "max"]


@dataclass
class SpanRow(Row):
    busy_s: Sum
    count: Sum  # of the spans that it stands for
    steps: Sum = math.nan  # env steps trained on; known only for IMPALA's and APPO's learner


@dataclass
class ProfileRow(Row):
    """The samples of one stack, in one stretch of a worker's phase."""

    call: Key  # the stack's innermost call
    seconds: Sum
    in_child: Key = 0  # 1 in the process of an async env
    # Parts of `seconds`, whose rest is computing.
    blocked_s: Sum = math.nan
    core_wait_s: Sum = math.nan
    guessed_s: Sum = math.nan  # of `seconds`, what may have been spent in another stack
    by_timer: Key = 0  # 1 if the thread had a CPU timer


@dataclass
class CallRow(Row):
    """One frame of a stack, with all that called it. The times are when it was first seen."""

    call: Key  # its own position in the table
    caller: Key  # -1 for the outermost
    function: Key  # a position in the recording's `functions`
    line: Key


@dataclass
class UsageRow(Row):
    cpu_cores: Mean
    cpu_wait_cores: Mean  # ready to run, but without a core
    memory_bytes: Mean
    gpu_util: Mean = math.nan  # a share of a card, from 0 to 1
    gpu_memory_bytes: Mean = math.nan
    process: Key = 0  # position in the worker's `processes`
    shared_bytes: Mean = math.nan  # of `memory_bytes`, in Ray's object store and the like
    children_bytes: Mean = math.nan  # of `memory_bytes`, in child processes


@dataclass
class SpaceRow(Row):
    """Of a node's object store, or one of its disks."""

    used_bytes: Mean
    total_bytes: Mean


@dataclass
class CardRow(Row):
    gpu_reserved: Mean  # by the watched workers
    gpu_util: Mean
    memory_used_bytes: Mean


@dataclass
class IterationRow(Row):
    iteration: Last
    count: Sum  # of the iterations that it stands for
    total_s: Sum  # the six phases add up to it
    sample_s: Sum = 0
    learn_s: Sum = 0
    sync_s: Sum = 0
    replay_s: Sum = 0
    evaluate_s: Sum = 0
    other_s: Sum = 0
    env_steps: Sum = math.nan
    episodes: Sum = math.nan
    episode_return: Mean = math.nan  # RLlib's own mean of recent episodes
    eval_return: Mean = math.nan


@dataclass
class ReturnRow(Row):
    """Of one module of a multi-agent run, in one iteration."""

    iteration: Last
    episode_return: Mean = math.nan
    eval_return: Mean = math.nan


@dataclass
class LearningRow(Row):
    """Of one module, in one iteration."""

    iteration: Last = math.nan
    updates: Sum = math.nan  # steps of its optimiser
    loss: Mean = math.nan
    entropy: Mean = math.nan
    kl: Mean = math.nan
    explained_variance: Mean = math.nan
    gradient_norm: Mean = math.nan  # before clipping
    lr: Mean = math.nan
    weight_checks: Sum = 0  # how often its weights were compared with those at the last look
    weight_changes: Sum = 0  # and how often they differed
    acting_changes: Sum = 0  # likewise, of those weights that env runners get
    steps: Sum = math.nan  # in which it has acted
    is_set_to_train: Last = math.nan  # 2 by name, 1 by default, 0 not; unknown for a function
    continuous_actions: Last = math.nan  # how many numbers an action has; 0 if it is discrete


@dataclass
class ResultRow(Row):
    """What a trial has reported to Tune, from its start or the result before."""

    iteration: Last
    busy_s: Sum
    progress: Last  # from 0 to 1 at its fixed stop
    score: Last  # the sweep's metric or, without one, the return
    episode_return: Last
    values: Last = math.nan  # how many the result has, beside the config
    step: Last = math.nan  # at which Tune logs it, where that is not its iteration
