"""Real PPO on a stand-in for the card: layers queue work, and only reading a value waits for it."""

import time
from types import SimpleNamespace

import pytest
import torch
from envs import small_ppo
from helpers import built, codes, faults, finding
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

import rlwidget

pytestmark = pytest.mark.usefixtures("ray_8")
FORWARD_S, BACKWARD_S = 0.15, 0.3


class Card:
    def __init__(self):
        self.done_at = 0.0

    def queue(self, seconds):
        self.done_at = max(self.done_at, time.perf_counter()) + seconds
        return self.done_at

    def query(self):
        return time.perf_counter() >= self.done_at

    def wait(self):
        time.sleep(max(0, self.done_at - time.perf_counter()))


class Event:
    """It has no `synchronize`, and like torch's refuses to tell a time that is still to come."""

    def __init__(self, *, enable_timing):
        assert enable_timing

    def record(self, stream):
        self.at = stream.queue(0)

    def query(self):
        return time.perf_counter() >= self.at

    def elapsed_time(self, later):
        if not (self.query() and later.query()):
            raise RuntimeError("CUDA error: device not ready")
        return 1000 * (later.at - self.at)


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: card)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda *_: pytest.fail("it synchronised"))
    return card


def watched_on(card, monkeypatch, in_loss):
    class Learner(PPOTorchLearner):
        def compute_loss_for_module(self, **arguments):
            loss = super().compute_loss_for_module(**arguments)
            card.queue(FORWARD_S)
            loss.register_hook(lambda _: card.queue(BACKWARD_S) and None)
            in_loss(loss)
            return loss

    for name in ("item", "__bool__"):
        read = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda one, read=read: card.wait() or read(one))
    with built(small_ppo(batch=20).learners(learner_class=Learner)) as algo:
        with monkeypatch.context() as meanwhile:  # the tensors stay on the CPU
            meanwhile.setattr(algo.learner_group._learner, "_device", torch.device("cuda", 0))
            run = rlwidget.watch(algo)
        with run:
            for _ in range(6):
                algo.train()
    return run


def log_loss(loss):
    return loss.item()


def slow_on_the_host(_):
    time.sleep(0.7)


@pytest.mark.parametrize("in_loss", [lambda _: None, log_loss], ids=["stock", "reads-the-loss"])
def test_the_cards_time_goes_to_the_work_that_was_queued(card, monkeypatch, in_loss):
    run = watched_on(card, monkeypatch, in_loss)
    parts = run.spans.groupby("phase")[["busy_s", "count"]].sum()
    updates, busy = parts["count"].backward, parts.busy_s + 1e-9  # for rounding
    assert (faults(run), updates >= 6) == ([], True)
    assert updates * FORWARD_S <= busy.forward < updates * BACKWARD_S <= busy.backward
    assert busy.optimiser < 0.15 * busy.learn
    sampled = run.hotspots.query("phase == 'learn'").set_index("function").total_s
    assert sampled["the GPU's work"] > 0.75 * busy.learn
    assert sampled.get("log_loss", 0) < 0.05 * busy.learn
    assert "slow-code" not in codes(run)
    assert "That includes backward" in finding(run, "learner-bound").message


def test_slow_code_is_still_named_while_the_card_is_idle(card, monkeypatch):
    run = watched_on(card, monkeypatch, slow_on_the_host)
    assert finding(run, "slow-code").message.startswith("slow_on_the_host takes")


def test_a_process_that_captures_cuda_graphs_is_not_asked_and_nobody_is_blamed(card, monkeypatch):
    monkeypatch.setattr(torch.cuda.graph, "default_capture_stream", SimpleNamespace())
    monkeypatch.setattr(card, "query", lambda: pytest.fail("it asked the card"))
    run = watched_on(card, monkeypatch, log_loss)
    assert "captures CUDA graphs" in faults(run)[0]
    assert not {"forward", "backward", "optimiser"} & set(run.spans.phase)
    assert "slow-code" not in codes(run)
