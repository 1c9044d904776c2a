"""What `compare` says of recordings of real runs, and what a run keeps of its config."""

import json
from types import SimpleNamespace

import pytest
from helpers import RECORDINGS, ROOT, python
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import rlwidget
from rlwidget.accounting.differences import Difference, account_of
from rlwidget.adapter.provenance import settings_of
from rlwidget.cli import main
from rlwidget.comparison import Comparison
from rlwidget.dashboards.tensorboard import _as_markdown
from rlwidget.ui.text.difference import headline

HEALTHY, SLOW = (RECORDINGS / "rules" / f"{one}.rlrun" for one in ("healthy-PPO", "slow-reset"))
EVERY = [RECORDINGS / f"version-{one}.rlrun" for one in ("1", "2", "2-profiled")] + [HEALTHY, SLOW]


def compared(before, after):
    return rlwidget.load(before).compare(rlwidget.load(after))


@pytest.mark.parametrize("path", EVERY, ids=lambda path: path.stem)
def test_a_run_does_not_differ_from_itself(path):
    comparison = compared(path, path)
    assert repr(comparison).startswith("No difference beyond the noise")
    assert comparison.settings.empty
    assert (comparison.changes.before_s == comparison.changes.after_s).all()


@pytest.mark.parametrize("before", EVERY, ids=lambda path: path.stem)
@pytest.mark.parametrize("after", EVERY[::2], ids=lambda path: path.stem)
def test_changes_add_up_and_are_the_same_both_ways(before, after):
    there, back = compared(before, after).changes, compared(after, before).changes
    assert (there.after_s - there.before_s).abs().round(8).is_monotonic_decreasing
    assert there.node.is_unique
    assert sorted(there.before_s) == pytest.approx(sorted(back.after_s))
    parents = there.node.str.rpartition(" / ")[0]
    sums = there.groupby(parents)[["before_s", "after_s"]].sum().drop("")
    own = there.set_index("node").loc[sums.index, ["before_s", "after_s"]]
    assert sums.to_numpy() == pytest.approx(own.to_numpy())


def on_a_machine(path, slowdown, **changes):
    account = account_of(rlwidget.load(path)._recording)
    return account._replace(tree=account.tree.times(slowdown), **changes)


def first_line(before, after):
    return headline(Difference(before, after), "before", "after")[0]


def test_an_uneven_run_that_is_many_times_slower_is_not_within_the_noise():
    line = first_line(on_a_machine(SLOW, 1), on_a_machine(SLOW, 20, error=0.4))
    assert line == "after is 0.05× as fast as before. No single part explains that."


def test_a_new_function_is_named_when_a_quicker_machine_hides_it_in_the_total():
    before = on_a_machine(RECORDINGS / "rules" / "two-modules.rlrun", 1)
    after = on_a_machine(SLOW, before.tree.seconds / on_a_machine(SLOW, 1).tree.seconds)
    for line in (first_line(before, after), first_line(after, before)):
        assert line.startswith("The total is within the noise, but Busy.load_level (")


def test_a_new_function_is_named_when_a_quicker_machine_has_changed_more():
    before = on_a_machine(RECORDINGS / "rules" / "frozen-and-silent.rlrun", 1)
    after = on_a_machine(SLOW, 0.3 * before.tree.seconds / on_a_machine(SLOW, 1).tree.seconds)
    assert "explains that. In your code, Busy.load_level (" in first_line(before, after)


def test_a_function_is_named_when_a_pipeline_has_made_steps_only_in_its_warm_up():
    names = ("pipeline-quick", "pipeline-crawling")
    comparison = compared(*(RECORDINGS / f"{name}.rlrun" for name in names))
    line = repr(comparison).splitlines()[0]
    assert "planted_installed_env" in line
    assert "0.00×" not in line


def test_a_function_that_only_one_profile_could_see_is_not_blamed():
    unprofiled = rlwidget.load(SLOW)
    for trial in unprofiled._recording.trials.values():
        for worker in trial.workers.values():
            worker.profile.clear()
    changes = unprofiled.compare(rlwidget.load(SLOW)).changes
    assert changes.before_s.to_numpy() == pytest.approx(
        changes.after_s.to_numpy(), rel=0.05, abs=0.01
    )


def test_an_old_recording_tells_the_settings_that_it_has():
    folder = ROOT / "notebooks" / "recordings"
    comparison = compared(folder / "slurm-before.rlrun", folder / "slurm-after.rlrun")
    assert "num_env_runners" in set(comparison.settings.name)
    assert "num_env_runners from " in repr(comparison).splitlines()[1]


def test_it_is_drawn_as_a_tree_and_names_stay_text():
    first, second = rlwidget.load(HEALTHY), rlwidget.load(SLOW)
    comparison = first.compare(second, names=("<b>", "a\x1b[2J"))
    assert "<b>" not in comparison._repr_html_() and "\x1b" not in repr(comparison)
    assert comparison.chart("changes").to_dict()["mark"]["type"] == "bar"
    assert "· · sampling" in " ".join(comparison.chart("changes").data.node)


def test_it_can_still_be_made_of_iterations_alone():
    iterations = {"a": rlwidget.load(HEALTHY).iterations, "b": rlwidget.load(SLOW).iterations}
    assert "The largest change is in sampling" in repr(Comparison(iterations))


def test_the_command_prints_it_without_ray(capsys):
    code = "import sys, rlwidget.cli as c; c.main(sys.argv[1:]); assert 'ray' not in sys.modules"
    assert python(code, "compare", HEALTHY, SLOW).strip() == repr(compared(HEALTHY, SLOW))
    assert main(["compare", str(HEALTHY), str(SLOW), "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["changes"] == compared(HEALTHY, SLOW).changes.to_dict("records")
    assert main(["compare", str(HEALTHY), "missing.rlrun"]) == 2


def test_a_config_is_kept_without_its_text():
    secret = "hunter2"
    options = {
        "size": 9,
        "token": secret,
        "render_mode": secret,
        "hosts": [secret],
        f"{secret}!": 1,
    }
    config = PPOConfig().environment("CartPole-v1", env_config=options).training(lr=[[0, 0.1]])
    config.python_environment(extra_python_environs_for_worker={secret: 1})
    config.offline_data(output=f"s3://me:{secret}@bucket")
    config.evaluation(evaluation_config={"env_config": {"log_mode": secret}})
    config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[8], fcnet_activation="relu"))
    config.api_key = secret
    kept = settings_of(SimpleNamespace(config=config))
    assert secret not in repr(kept)
    assert (kept["env_config/size"], kept["lr"]) == (9, "[[0, 0.1]]")
    assert (kept["model_config/fcnet_activation"], kept["batch_mode"]) == (
        "relu",
        config.batch_mode,
    )


def test_a_finding_stays_text_in_tensorboard():
    assert _as_markdown("<i>__a__</i> ![x](y)") == r"&lt;i&gt;\_\_a\_\_&lt;/i&gt; \!\[x\](y)"
