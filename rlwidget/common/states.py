"""The states of plans, trials, workers and bundles."""

from typing import Literal, get_args

Verdict = Literal["fits", "waits", "never", "invalid"]
TrialLaunch = Literal["tune", "build", "unknown"]  # unknown: its workers were found in the cluster
RunEnd = Literal["finished", "failed", "interrupted", "killed", "cut-off"]
TrialEnd = Literal[RunEnd, "stopped", "never-started"]
TrialState = Literal["pending", "starting", "running", "paused"] | TrialEnd
WorkerState = Literal["starting", "alive", "restarting", "dead", "ended"]  # it ends with its trial
# Ray's own words. The first two are a group's, the last three an actor's.
BundleState = Literal["CREATED", "REMOVED", "PENDING", "ALIVE", "RESTARTING", "DEAD"]

ENDED_STATES = get_args(TrialEnd)
DIED_STATES = ("restarting", "dead")
RELEASED_STATES = ("REMOVED", "DEAD")
