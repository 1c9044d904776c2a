"""Each hook in the table, on a Ray that has renamed it or has changed its arguments."""

import inspect
import sys
import types
from contextlib import contextmanager
from functools import wraps

import pytest
import ray
from envs import Scripted, small_ppo
from helpers import built, faults, few_then_long
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.progress_reporter import JupyterNotebookReporter

import rlwidget
from rlwidget.adapter import hooks
from rlwidget.runs import watching_everything

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
pytestmark = pytest.mark.usefixtures("ray_8")
MISSING = object()


def is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("rlwidget.")


class Renamed:
    """Ray's own code finds the attribute as before, as it would after a rename. Ours does not."""

    def __init__(self, name, original):
        self.name, self.original = name, original

    def __get__(self, instance, cls):
        asking = sys._getframe(1)
        if asking.f_code.co_name == "__getattribute__":  # a Tuner has its own
            asking = asking.f_back
        if is_ours(asking):
            raise AttributeError(self.name)
        if instance is not None and self.name in vars(instance):
            return vars(instance)[self.name]
        if self.original is MISSING:
            raise AttributeError(self.name)
        bind = getattr(type(self.original), "__get__", None)
        return bind(self.original, instance, cls) if bind else self.original

    def __set__(self, instance, value):
        vars(instance)[self.name] = value


def owners(hook):
    try:
        return [hook.owner(at) for at in range(len(hook.owners))]
    except ImportError:
        assert hook.is_new
        return []


def heirs(cls):
    return {one for heir in cls.__subclasses__() for one in (heir, *heirs(heir))}


def rename(hook, patch):
    for owner in owners(hook):
        if isinstance(owner, types.ModuleType):
            hiding = type("Module", (type(owner),), {hook.name: Renamed(hook.name, MISSING)})
            patch.setattr(owner, "__class__", hiding)
        else:
            for cls in [owner, *(one for one in heirs(owner) if hook.name in vars(one))]:
                original = inspect.getattr_static(cls, hook.name, MISSING)
                patch.setattr(cls, hook.name, Renamed(hook.name, original), raising=False)


def change_signature(hook, patch):
    """None of its parameters keeps its name, and it has a new one."""

    def changed(original):
        def function(*args, brand_new=None, **kwargs):
            return original(*args, **kwargs)

        wraps(original)(function)
        del function.__wrapped__
        vars(function).pop("__signature__", None)
        return function

    for owner in owners(hook):
        if inspect.isfunction(original := getattr(owner, hook.name, None)):
            patch.setattr(owner, hook.name, changed(original))


class Chatty(RLlibCallback):
    def on_episode_end(self, **_):
        pass

    def on_sample_end(self, **_):
        pass


def trains(config):
    def train():
        with built(config()) as algo:
            assert algo.train()["training_iteration"] == 1

    return train


def small(config):
    config.environment(Scripted).env_runners(num_env_runners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    return config.rl_module(model_config={"fcnet_hiddens": [16]})


def old_stack():
    return small_ppo().api_stack(False, False).training(train_batch_size=100)


def pipeline():
    return small(APPOConfig()).learners(num_learners=0).training(train_batch_size_per_learner=20)


def fit():
    reporter = JupyterNotebookReporter()
    reporter._output_queue = types.SimpleNamespace(put=lambda _: None)
    tuner = tune.Tuner(lambda _: {"score": 1}, run_config=tune.RunConfig(verbose=0))
    with rlwidget.watch(tuner) as run:
        assert tuner.fit()[0].metrics["score"] == 1
    return run


def display():
    JupyterNotebookReporter().display("")


PPO = trains(lambda: small_ppo(batch=20).callbacks(Chatty))
# Those that need another run than PPO's. None: it needs a card, a dataset or `speed_up`.
RUNS = {
    hooks.DISPLAY: display,
    hooks.OVERWRITES: display,
    hooks.OLD_STACK_TIMERS: trains(old_stack),
    **dict.fromkeys(hooks.BUFFER_CALLS, trains(lambda: small(DQNConfig()))),
    **dict.fromkeys(
        [
            hooks.SYNC_STATES,
            hooks.MERGE_STATES,
            hooks.LEARNER_THREAD,
            hooks.THREAD_UPDATE,
            hooks.THREAD_STEP,
        ],
        trains(pipeline),
    ),
}
OF_TUNE = [
    hook
    for hook in hooks.TABLE
    if hook.owners[0].startswith("ray.tune") and "Trainable" not in hook.owners[0]
    if hook not in RUNS and hook is not hooks.STORAGE_PATH
]
OF_OTHER_PROCESSES = [
    hooks.MAKE_MODULE,
    hooks.STOP_RUNNER,
    hooks.AGGREGATE,
    hooks.EVALUATE_OFFLINE,
    hooks.READ_DATA,
    hooks.LOADER_THREADS,
    hooks.LOAD_BATCH,
    hooks.OLD_LEARNER_THREAD,
    hooks.OLD_GRAD_TIMER,
    hooks.RUNNER_APPLY,
    hooks.STORAGE_PATH,
]
OF_MEASURING = [hook for hook in hooks.TABLE if hook.lost == hooks.RAY_KILL.lost]
OF_BUILT = [one for one in hooks.TABLE if one not in OF_TUNE + OF_OTHER_PROCESSES + OF_MEASURING]


def label(hook):
    return f"{hook.owners[0].rpartition(':')[2]}.{hook.name}"


@contextmanager
def changed(change, *some):
    with pytest.MonkeyPatch.context() as patch:
        for hook in some:
            change(hook, patch)
        yield


def assert_names(told, hook):
    assert any(text.startswith(hook.lost) and hook.name in text for text in told), told


def loses_by_signature(hook):
    return bool(hook.reads) and inspect.isfunction(getattr(hook.owner(), hook.name, None))


@pytest.mark.parametrize("hook", few_then_long(OF_BUILT, 10), ids=label)
def test_an_algorithm_trains_without_a_hook_and_that_one_alone_is_named(hook):
    with changed(rename, hook), watching_everything(lambda *_: None) as run:
        RUNS.get(hook, PPO)()
    assert_names(faults(run), hook)
    assert all(hook.name in text for text in faults(run))
    assert len(run.iterations) == (RUNS.get(hook) is not display)


@pytest.mark.oldest
def test_algorithms_train_with_every_signature_changed():
    some = [hook for hook in OF_BUILT if hook is not hooks.BUILD]  # others lie inside that one
    with changed(change_signature, *some), watching_everything(lambda *_: None) as run:
        for train in {PPO, *RUNS.values()}:
            train()
    lost = [hook for hook in some if loses_by_signature(hook)]
    for hook in lost:
        assert_names(faults(run), hook)
    assert (len(faults(run)), len(run.iterations)) == (len(lost), 4)


@pytest.mark.oldest
@pytest.mark.parametrize("change", [rename, change_signature])
def test_a_sweep_is_fitted_with_all_of_tunes_methods_changed(change):
    methods = [one for one in OF_TUNE if hasattr(one.owner(), one.name) and one != hooks.FIT]
    with changed(change, *methods):
        told = faults(fit())
    for hook in methods:
        if change is rename or hook.reads:
            assert_names(told, hook)


@pytest.mark.long
@pytest.mark.parametrize("hook", OF_TUNE, ids=label)
def test_a_sweep_is_fitted_with_one_of_tunes_names_changed(hook):
    with changed(rename, hook):
        assert_names(faults(fit()), hook)


def test_a_sweep_is_fitted_when_tune_passes_new_arguments_and_has_renamed_its_state(monkeypatch):
    class Passing:
        """Ray's own calls have one more argument, which reaches the method through our wrapper."""

        def __init__(self, name):
            self.name = name

        def __get__(self, instance, cls):
            method = getattr(super(Controller, instance), self.name)
            return lambda *args, **kwargs: method(*args, brand_new=1, **kwargs)

    def accepting(original):
        @wraps(original)
        def method(*args, brand_new=None, **kwargs):
            return original(*args, **kwargs)

        return method

    base = hooks.TUNE_STEP.owner()
    of_controller = [hook for hook in OF_TUNE if hook.owner() is base]
    methods = [hook.name for hook in of_controller if hasattr(base, hook.name)]
    for name in methods:
        monkeypatch.setattr(base, name, accepting(getattr(base, name)))
    Controller = type("Controller", (base,), {name: Passing(name) for name in methods})
    monkeypatch.setattr(sys.modules["ray.tune.tune"], "TuneController", Controller)
    run = fit()
    assert (faults(run), list(run.trials.state)) == ([], ["finished"])
    with changed(rename, hooks.SEARCHER):
        assert_names(faults(fit()), hooks.SEARCHER)


@pytest.mark.oldest
@pytest.mark.parametrize("hook", OF_OTHER_PROCESSES + OF_MEASURING, ids=label)
def test_a_hook_that_no_small_run_reaches_is_there_and_its_loss_is_named(hook):
    if not owners(hook):
        pytest.skip("this Ray is older")
    owner, told = hook.owner(), []
    is_in_source = f"self.{hook.name}" in inspect.getsource(owner)
    if not (hasattr(owner, hook.name) or is_in_source):
        assert hook.is_new
        pytest.skip("this Ray is older")
    with changed(rename, hook):
        patches = hooks.Hooks(lambda lost, error: told.append(f"{lost} {error}"))
        assert not patches.attach(hook, lambda call: call())
    assert_names(told, hook)
