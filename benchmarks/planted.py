"""The places where `causes.py` plants a delay, and the ways in which it passes the time.

Every process reads its delays from one shared file, so they can be switched within a run.
"""

import ctypes
import os
import subprocess
import time
import types
from functools import cache

import gymnasium as gym
import numpy as np
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2

IN_RUNNERS = (
    *("env_step", "env_reset", "wrapper", "installed_env", "runner_callback", "connector"),
    *("module", "policy_mapping", "large_infos"),
)
IN_LEARNING = ("loss", "learner_connector")
ONCE_AN_ITERATION = ("main_callback", "evaluation", "checkpoint", "own_loop", "tune_logger")
PLACES = (*IN_RUNNERS, *IN_LEARNING, *ONCE_AN_ITERATION, "replay", "large_weights")
# About what Ray moves in a second. The truth is measured, so these only aim.
_INFO_ITEMS_PER_S, _WEIGHT_BYTES_PER_S = 1.5e6, 6e8
SETTING = np.dtype([("way", int), ("seconds", float), ("calls", float)])


@cache
def settings():
    return np.memmap(os.environ["PLANTED_DELAYS"], SETTING, "r+", shape=len(PLACES)).view(
        np.ndarray
    )


def in_python(seconds):
    end, total = time.thread_time() + seconds, 0
    while time.thread_time() < end:
        for number in range(300):
            total += number * number % 7


def in_numpy(seconds):
    end, values = time.thread_time() + seconds, np.ones(2000)
    while time.thread_time() < end:
        np.dot(np.sin(values), values)


def asleep(seconds):
    time.sleep(seconds)


def in_a_child_process(seconds):
    subprocess.run(["sleep", f"{seconds:.4f}"], check=True)


def making_garbage(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        cycles = [[] for _ in range(2000)]
        for cycle in cycles:
            cycle.append(cycles)


WAYS = (in_python, in_numpy, asleep, in_a_child_process, making_garbage)
KEPT = []


def raising(_):
    raise ConnectionError("the simulator closed the connection")


def crashing(_):
    ctypes.string_at(0)


def aborting(_):
    os.abort()


def leaking(size):
    KEPT.append(np.ones(int(size), np.uint8))


def leaking_natively(size):
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    ctypes.memset(library.malloc(int(size)), 1, int(size))


# These take no time. Their "seconds" are bytes, or for the first three a count of calls until then.
HARMS = (raising, crashing, aborting, leaking, leaking_natively)
# A shorter delay is saved up, since starting it would take longer than it should last.
_SHORTEST_S = {asleep: 0.0005, in_a_child_process: 0.02, making_garbage: 0.002}
_owed_s = dict.fromkeys(PLACES, 0.0)


@cache
def _named_after(place, way):
    name = f"planted_{place}"
    return types.FunctionType(way.__code__.replace(co_name=name, co_qualname=name), globals())


def _due_s(place):
    setting = settings()[PLACES.index(place)]
    setting["calls"] += 1
    return float(setting["seconds"])


def delay(place):
    if not (seconds := _due_s(place)):
        _owed_s[place] = 0.0
        return
    setting = settings()[PLACES.index(place)]
    if (way := (*WAYS, *HARMS)[setting["way"]]) in HARMS:
        setting["seconds"] -= way in HARMS[:3]
        if way in HARMS[3:] or not setting["seconds"]:
            _named_after(place, way)(seconds)
        return
    _owed_s[place] += seconds
    if _owed_s[place] > _SHORTEST_S.get(way, 0):
        # Work that is counted in CPU time takes longer on a busy machine, as real work does.
        clock = time.perf_counter if way in (asleep, in_a_child_process) else time.thread_time
        start = clock()
        _named_after(place, way)(_owed_s[place])
        _owed_s[place] -= clock() - start


@cache
def _items(count):
    return [float(number) for number in range(count)]


@cache
def _ballast(size):
    return np.ones(size, np.uint8)


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)

    def __init__(self, options):
        self.options = options
        is_box = options["is_continuous"]
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if is_box else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        delay("evaluation" if self.options.get("is_evaluating") else "env_reset")
        self.steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        delay(self.options["step_place"])
        self.steps += 1
        items = _items(int(_due_s("large_infos") * _INFO_ITEMS_PER_S))
        observation = self.np_random.uniform(-1, 1, 4).astype(np.float32)
        return observation, 1.0, False, self.steps >= 10, {"sites": items.copy()}


class Wrapped(gym.Wrapper):
    def __init__(self, options):
        super().__init__(Corridor(options))

    def step(self, action):
        delay("wrapper")
        return self.env.step(action)


class Callbacks(RLlibCallback):
    def on_episode_step(self, **_):
        delay("runner_callback")

    def on_train_result(self, **_):
        delay("main_callback")


class Connector(ConnectorV2):
    def __init__(self, place):
        super().__init__()
        self.place = place

    def __call__(self, *, batch, **_):
        delay(self.place)
        return batch


class Logger(tune.Callback):
    def on_trial_result(self, **_):
        delay("tune_logger")


def map_policy(agent, *_, **__):
    delay("policy_mapping")
    return f"policy_{agent}"


def module_like(base):
    class Module(base):
        def _forward_exploration(self, *args, **kwargs):
            delay("module")
            return super()._forward_exploration(*args, **kwargs)

        def get_state(self, *args, **kwargs):
            ballast = _ballast(int(_due_s("large_weights") * _WEIGHT_BYTES_PER_S))
            return {**super().get_state(*args, **kwargs), "ballast": ballast}

        def set_state(self, state):
            if "ballast" in state:
                state["ballast"].copy()  # as loading weights does
            super().set_state({name: one for name, one in state.items() if name != "ballast"})

    return Module


def learner_like(base):
    class Learner(base):
        def compute_loss_for_module(self, **arguments):
            delay("loss")
            return super().compute_loss_for_module(**arguments)

    return Learner


def buffer_like(base):
    class Buffer(base):
        def sample(self, *args, **kwargs):
            delay("replay")
            return super().sample(*args, **kwargs)

    return Buffer


def algorithm_like(base):
    class Algorithm(base):
        def _create_local_replay_buffer_if_necessary(self, config):
            # RLlib takes a buffer only by the name of one of its own.
            buffer = super()._create_local_replay_buffer_if_necessary(config)
            if buffer is not None:
                buffer.__class__ = buffer_like(type(buffer))
            return buffer

        def save_to_path(self, *args, **kwargs):
            delay("checkpoint")
            return super().save_to_path(*args, **kwargs)

    Algorithm.__name__ = base.__name__
    return Algorithm


class Until(tune.Stopper):
    experiment = None  # not of the instance, which Tune pickles

    def __call__(self, trial, result):
        return not Until.experiment.go_on()

    def stop_all(self):
        return False
