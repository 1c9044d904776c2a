"""The states of plans, trials, workers and bundles."""

from typing import Literal

Verdict = Literal["fits", "waits", "never", "invalid"]
TrialLaunch = Literal["tune", "build", "unknown"]  # unknown: its workers were found in the cluster
TrialState = Literal["pending", "starting", "running", "paused", "finished", "failed", "stopped"]
WorkerState = Literal["starting", "alive", "restarting", "dead", "ended"]  # it ends with its trial
# Ray's own words. The first two are a group's, the last three an actor's.
BundleState = Literal["CREATED", "REMOVED", "PENDING", "ALIVE", "RESTARTING", "DEAD"]

ENDED_STATES = ("finished", "failed", "stopped")
DIED_STATES = ("restarting", "dead")
RELEASED_STATES = ("REMOVED", "DEAD")
