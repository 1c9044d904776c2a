import json
import re

import ipywidgets
import pytest
from helpers import eventually, our_threads
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.ui.planner.editor import SETTINGS


@pytest.fixture
def planner():
    planner = rlwidget.Planner(PPOConfig().environment("CartPole-v1"), [{"CPU": 8}])
    yield planner
    planner.close()


def request(planner, **message):
    planner._handle_custom_msg(message, [])
    return json.loads(planner._state)


@pytest.mark.oldest
def test_settings_can_be_linked_and_observed(planner):
    slider = ipywidgets.IntSlider(max=50)
    ipywidgets.link((planner, "num_env_runners"), (slider, "value"))
    verdicts = []
    planner.observe(lambda change: verdicts.append(planner.plan.verdict), "num_env_runners")
    box = ipywidgets.VBox([slider, planner])
    slider.value = 20
    assert planner.config.num_env_runners == 20
    planner.fit_to_cluster()
    assert (slider.value, verdicts) == (7, ["never", "fits"])
    assert planner.python == "config.env_runners(num_env_runners=7)"
    assert box.children[1] is planner


def test_undo_takes_back_edits_clusters_and_launches(planner):
    planner.num_env_runners = 8
    planner.launch = "build"
    planner.cluster = "gpu-cluster"
    for expected in (("build", "fits"), ("tune", "never"), ("tune", "fits")):
        planner.undo()
        assert (planner.launch, planner.plan.verdict) == expected
    assert (planner.python, planner.cluster, planner.num_env_runners) == ("", [{"CPU": 8}], 2)


def test_a_refused_edit_keeps_the_others(planner):
    planner.num_env_runners = 5
    with pytest.raises(ValueError, match="num_learners must be a whole number"):
        planner.num_learners = -1
    assert "Cannot read 'lots'" in request(planner, do="set", name="cluster", value="lots")["error"]
    state = request(planner, do="set", name="evaluation_parallel_to_training", value=True)
    assert state["verdict"] == "invalid"
    assert "can only be done if" in state["findings"][0]["message"]
    assert (planner.num_env_runners, planner.num_learners, state["error"]) == (5, 0, "")


def test_evaluation_runners_follow_env_runners_until_set(planner):
    planner.num_cpus_per_env_runner = 0.5
    assert planner.num_cpus_per_eval_runner == 0.5
    planner.num_cpus_per_eval_runner = 2
    assert planner.config.evaluation_config == {"num_cpus_per_env_runner": 2}


def test_fitting_fills_idle_cores(planner):
    planner.fit_to_cluster()
    assert planner.num_env_runners == 7


def test_a_searched_setting_stays_searched():
    config = PPOConfig().env_runners(num_env_runners=tune.grid_search([1, 2]))
    planner = rlwidget.Planner(config, "laptop")
    planner.num_learners = 1
    assert planner.num_env_runners is None
    assert planner.config.num_env_runners == {"grid_search": [1, 2]}


def test_every_setting_of_the_editor_is_a_trait(planner):
    assert sorted(planner.trait_names(setting=True)) == SETTINGS


@pytest.mark.oldest
def test_each_button_is_answered(planner):
    request(planner, do="set", name="num_env_runners", value=20)
    assert request(planner, do="fix", code="exceeds-cluster", position=0)["verdict"] == "fits"
    assert request(planner, do="undo")["verdict"] == "never"
    assert request(planner, do="fit")["settings"]["num_env_runners"] == 7
    assert "Only a real cluster" in request(planner, do="measure", budget=60)["error"]
    assert request(planner, do="cancel")["error"] == request(planner, do="adopt")["error"] == ""
    state = request(planner, do="set")
    assert ("name" in state["error"], state["answered"]) == (True, 8)


@pytest.mark.parametrize("known_by", ["position", "python"])
def test_a_double_click_makes_one_fix(planner, known_by):
    state = request(planner, do="set", name="num_env_runners", value=20)
    click = {"do": "fix", "code": "exceeds-cluster", "position": 0}
    if known_by == "python":
        click["python"] = state["findings"][0]["fixes"][0]["python"]
    assert [request(planner, **click)["error"] for _ in range(2)] == ["", ""]
    assert request(planner, do="undo")["settings"]["num_env_runners"] == 20
    assert request(planner, **click)["verdict"] == "fits"


def test_a_fix_that_has_gone_is_not_replaced_by_another(planner):
    planner.num_env_runners = 20
    state = request(planner, do="fix", code="exceeds-cluster", position=0, python="older")
    assert ("no longer applies" in state["error"], planner.num_env_runners) == (True, 20)


def test_a_refused_text_stays_until_its_setting_changes(planner):
    request(planner, do="set", name="num_learners", value="1x", text="1x")
    state = request(planner, do="set", name="num_env_runners", value=3, text="3", id="a")
    assert (state["refused"]["num_learners"]["text"], state["last_id"]) == ("1x", "a")
    planner.num_learners = 1
    assert json.loads(planner._state)["refused"] == {}


def test_the_summary_carries_its_time(planner):
    for text in planner._summary_data().values():
        assert re.search(r"As of \d{4}-\d\d-\d\d \d\d:\d\d:\d\d", text)


@pytest.mark.oldest
def test_it_displays_as_a_widget_and_a_summary(planner, monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda data, **_: shown.append(data))
    planner._show()
    assert shown[0]["application/vnd.jupyter.widget-view+json"]["model_id"] == planner._comm_id
    assert "Starts" in shown[1]["text/html"]


def test_a_cluster_that_cannot_be_read_again_is_said_until_it_can(monkeypatch):
    def unreadable():
        raise OSError("no answer")

    monkeypatch.setattr("rlwidget.ui.notebook.hosts.shows_widgets", lambda: True)
    planner = rlwidget.Planner(PPOConfig())
    with monkeypatch.context() as broken:
        broken.setattr("rlwidget.adapter.connection.session", unreadable)
        eventually(lambda: "out of date: OSError: no answer" in planner._state)
    eventually(lambda: "out of date" not in planner._state)
    planner.close()


def test_one_thread_follows_the_cluster_while_a_planner_needs_it(monkeypatch):
    monkeypatch.setattr("rlwidget.ui.notebook.hosts.shows_widgets", lambda: True)
    first, second = (rlwidget.Planner(PPOConfig()) for _ in range(2))
    assert our_threads().count("rlwidget-cluster") == 1
    first.close()
    second.cluster = "laptop"
    eventually(lambda: "rlwidget-cluster" not in our_threads())
    second.close()
