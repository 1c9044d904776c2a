import pytest
from envs import small_ppo
from helpers import our_threads, python
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from ray.tune.trainable import Trainable


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_line_magic("reload_ext", "rlwidget")
    shell.push({"config": small_ppo(runners=2)})
    yield shell
    shell.run_line_magic("unload_ext", "rlwidget")


def test_loading_imports_nothing_heavy():
    code = """import sys
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_line_magic("load_ext", "rlwidget")
print(sorted({"ray", "torch", "pandas", "altair", "anywidget", "numpy"} & set(sys.modules)))"""
    assert python(code).strip() == "[]"


def test_unloading_undoes_it_all(shell):
    import rlwidget

    run = rlwidget.watch()
    shell.run_line_magic("unload_ext", "rlwidget")
    assert shell.find_line_magic("rlplan") is shell.find_cell_magic("rlwatch") is None
    assert (run.is_attached, our_threads()) == (False, [])
    assert shell.events.callbacks["post_run_cell"] == []


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ('config --cluster [{"CPU": 2}]', "never"),
        ('config --cluster [{"CPU": 2}] --launch build', "fits"),
        ("config --launch=tune --cluster gpu-cluster", "fits"),
        ("config --cluster 3 x CPU=1", "fits"),
        ('{"num_workers": 9} --algorithm PPO --cluster "CPU=8"', "never"),
        ("config --cluster laptop  # won't it start? --launch x", "fits"),
        ('config --cluster "--num-cpus=2 --num-gpus=1" # "a"', "never"),
        ('{"env": "a#b --c"} --algorithm PPO --cluster CPU=8', "fits"),
    ],
)
def test_rlplan(shell, line, verdict):
    shell.run_cell(f"planner = %rlplan {line}").raise_error()
    assert shell.user_ns["planner"].plan.verdict == verdict


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "Name a config"), ("confg", "confg"), ("config --nodes 4", "--nodes is not an option")],
)
def test_a_wrong_line_names_its_cause(shell, line, cause):
    with pytest.raises(UsageError, match=cause):
        shell.run_line_magic("rlplan", line)


@pytest.mark.parametrize(
    ("expression", "name"),
    [("mine", "mine"), ("mine.training(lr=0.1)", "mine"), ('kept["a"]', "kept['a']")],
)
def test_the_code_of_a_planner_names_the_users_variable(shell, expression, name):
    mine = small_ppo(runners=9)
    shell.push({"mine": mine, "kept": {"a": mine}})
    planner = shell.run_line_magic("rlplan", f"{expression} --cluster laptop  # note")
    assert planner.plan.findings[0].fixes[0].python.startswith(f"{name}.env_runners(")
    planner.num_env_runners = 3
    shell.ex(planner.python)
    assert (mine.num_env_runners, shell.user_ns["config"].num_env_runners) == (3, 2)


def test_a_watched_cell_behaves_as_any_other(shell):
    before = dict(vars(Trainable))
    assert shell.run_cell("%%rlwatch\nx = 20\n%env A=b\nx + 1", store_history=True).result == 21
    for error in (ValueError, KeyboardInterrupt):
        result = shell.run_cell(f"%%rlwatch run\nraise {error.__name__}")
        assert type(result.error_in_exec) is error
        assert not shell.user_ns["run"].is_attached
    assert isinstance(shell.run_cell("%%rlwatch not a name\nx").error_in_exec, UsageError)
    assert (dict(vars(Trainable)), our_threads()) == (before, [])


def test_the_options_of_a_watched_cell(shell, tmp_path):
    import rlwidget

    path = tmp_path / "my runs #1.rlrun"
    shell.run_cell(f'%%rlwatch run --no-profile --save-to "{path}"  # note\npass').raise_error()
    assert not shell.user_ns["run"]._session.target.log.profiles
    assert rlwidget.load(path).started_at == shell.user_ns["run"].started_at
    for line, cause in {
        "--save-to": "needs a path",
        "--fast": "not an option",
        '"a': "quote",
    }.items():
        with pytest.raises(UsageError, match=cause):
            shell.run_cell_magic("rlwatch", line, "pass")


def test_code_in_a_cell_is_named_by_its_cell_and_line(shell, ray_8):
    cell = """%%rlwatch run

import time
def upload(**_):
    time.sleep(0.5)
algo = config.env_runners(num_env_runners=0).callbacks(on_train_result=upload).build_algo()
algo.train()
algo.stop()"""
    number = shell.run_cell(cell, store_history=True).execution_count
    row = shell.user_ns["run"].hotspots.set_index("function").loc["upload"]
    assert (row.file, row.line, row.owner, row.phase) == (f"Cell In[{number}]", 5, "user", "other")


def test_a_cell_watches_an_algorithm_that_was_built_before(shell, ray_8):
    shell.run_cell("algo = config.env_runners(num_env_runners=0).build_algo()").raise_error()
    for expected in ([1, 2], [3, 4]):
        shell.run_cell("%%rlwatch run\nalgo.train()\nalgo.train();").raise_error()
        assert list(shell.user_ns["run"].iterations.iteration) == expected
    assert "train" not in vars(shell.user_ns["algo"])
    shell.user_ns["algo"].stop()
