"""The manual's examples run, its links lead somewhere, and what is derived from the code is up to date."""

import re
import shlex
import tomllib
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pytest
import typer
import yaml
from packaging.requirements import Requirement

from scripts import quickstart_data, reference
from scripts.airflow_env import CHECKOUT
from tests.support.experiments import write_experiment
from tests.support.models import text_model
from wattrun.cli import app
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import load_experiment, with_overrides
from wattrun.spec.values import Section

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def examples(language, pages=PAGES):
    blocks = [(page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)) for page in pages]
    return [pytest.param(block, id=page.name) for page, found in blocks for block in found]


@pytest.mark.parametrize("example", examples("yaml"))
def test_a_yaml_example_is_an_experiment_or_part_of_one(tmp_path, example):
    settings = yaml.safe_load(example)
    rest = {} if "logs" in settings else {"model": "model.onnx", "data": "rows.parquet"}
    experiment = load_experiment(write_experiment(tmp_path, {"name": "example"} | rest | settings))
    assert experiment.name == settings.get("name", "example")


@pytest.mark.parametrize("example", examples("python", [CHECKOUT / "docs/airflow.md"]))
def test_a_dag_example_builds(tmp_path, monkeypatch, example):
    from airflow.dag_processing.dagbag import DagBag

    monkeypatch.chdir(CHECKOUT)
    (tmp_path / "example.py").write_text(example)
    bag = DagBag(tmp_path)
    assert (bag.import_errors, len(bag.dags)) == ({}, 1)


def run_example(page, containing):
    [example] = [block.values[0] for block in examples("python", [CHECKOUT / page]) if containing in block.values[0]]
    exec(example, names := {})
    return names


@pytest.mark.timeout(900)
@pytest.mark.parametrize("models", ["tiny", pytest.param("published", marks=pytest.mark.opt_in)])
def test_the_readmes_python_compares_two_models_on_a_dataframe(models, tmp_path, monkeypatch, capsys):
    """The published models need PyTorch for their export, so `make test` puts tiny ones in their places."""
    [example] = [block.values[0] for block in examples("python", [CHECKOUT / "README.md"])]
    assert len(example.strip().replace("\n\n", "\n").splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    (tmp_path / "include/data").mkdir(parents=True)
    pd.DataFrame(quickstart_data.pairs(list(quickstart_data.docstrings()))).to_parquet("include/data/pairs.parquet")
    if models == "tiny":
        example = re.sub(r"hf://[\w/-]+", lambda _: str(text_model(Path(mkdtemp(dir=tmp_path)))), example)
    exec(example, names := {})
    result = names["result"]
    assert result.trials[["metric", "rows"]].to_numpy().tolist() == [["roc_auc", 400]] * 2
    assert capsys.readouterr().out.startswith(f"Use {result.summary.choice.trial}")
    assert len(names["scores"]) == 400


def test_the_walkthrough_shows_the_example_as_it_is():
    assert (CHECKOUT / "include/experiments/which_embedder.yaml").read_text() in (
        CHECKOUT / "docs/walkthrough.md"
    ).read_text()


def test_the_batcher_example_answers_each_caller(capsys):
    run_example("docs/inference.md", "MicroBatcher")
    assert capsys.readouterr().out == "[3, 5]\n"


def test_the_processor_example_gives_one_entry_a_row():
    processor = run_example("docs/models.md", "preprocess")
    inputs = processor["preprocess"]({"price": [0, 9, 0], "weight": [1, 1, 1]})
    assert processor["postprocess"]({"y": inputs["x"]})["risky"].tolist() == [False, True, False]


def test_the_history_example_works_before_the_first_run():
    assert run_example("docs/reports.md", "history")["runs"].empty


@pytest.mark.parametrize("example", examples("(?:sh|console|bash)"))
def test_a_shell_example_names_only_real_commands_and_options(example):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?wattrun (.*?)\\?$", example, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        options = {option for param in commands[name].params for option in param.opts}
        assert {word for word in words if word.startswith("--")} <= options
    for target in re.findall(r"^make (\w+)", example, re.MULTILINE):
        assert f"\n{target}:" in (CHECKOUT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_table_of_settings_lists_each_setting_with_a_default_that_can_be_typed():
    rows = dict(
        re.findall(r"^\| `([\w.]+)` \| (.*?) ?\|", reference.PAGE.read_text().partition("## Settings")[2], re.M)
    )
    plain = Experiment(name="x", model={"uri": "/m"}, data={"uri": "/d"}, evaluate={"label": "y"})
    dumped = plain.model_dump()
    blocks = {name: block for name, block in dumped.items() if isinstance(getattr(plain, name), Section)}
    assert rows.keys() >= dumped.keys() - blocks.keys() | {f"{name}.{key}" for name in blocks for key in blocks[name]}
    typed = {name: yaml.safe_load(default.strip("`")) for name, default in rows.items() if default.startswith("`")}
    assert (
        with_overrides(plain, {name: typed[name] for name in typed if name.split(".")[0] in blocks}, CHECKOUT) == plain
    )
    assert reference.PAGE.read_text() == reference.page(), "Run: python -m scripts.reference"


def test_the_deployment_pins_cover_the_packages_needs():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    lines = [line for line in (CHECKOUT / "requirements.txt").read_text().splitlines() if line[:1].isalpha()]
    pins = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, lines)}
    extras = [need for extra in project["optional-dependencies"].values() for need in extra]
    for need in map(Requirement, project["dependencies"] + extras):
        assert pins[need.name] in need.specifier
