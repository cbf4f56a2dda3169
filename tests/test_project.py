"""From a user's file to a pipeline, through `init` and `spacy project run`."""

import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
import spacy
from spacy.util import load_config
from weasel.util import load_project_config

from spacy_cast import read_docs, write_docs

from .records import write_corpus
from .util import (
    ROOT,
    get_cli_error,
    read_json,
    read_records,
    run_cli,
    run_python,
    shorten_config,
    write_file,
)


@pytest.fixture(scope="module")
def project(tmp_path_factory, corpus, encoder):
    directory = tmp_path_factory.mktemp("own") / "my project"
    export = directory.parent / "export.jsonl"
    write_docs(read_docs(corpus / "train.spacy"), export, "prodigy")
    encoder_copy = shutil.copytree(encoder, directory.parent / "Ada's $encoder")
    options = ["--lang", "de", "--encoder", encoder_copy, "--negative", "makes"]
    run_cli("init", directory, "--train", export, *options)
    for config in directory.glob("configs/*.cfg"):
        shorten_config(config, max_steps=40)
    return directory


@pytest.mark.slow
def test_cast_workflow_trains_scores_and_predicts(project):
    output = run_python("-m", "spacy", "project", "run", "cast", project)
    assert (project / "assets/example.txt").read_text().strip() in output
    assert output.index("test-scores-end-to-end.json") < output.index("test-scores.json")
    nlp = spacy.load(project / "training/model-best")
    assert nlp.lang == "de"
    assert "makes" not in nlp.get_pipe("cast_relations").labels
    assert read_json(project / "training/test-scores.json")["rel_gold_entities"]
    assert not read_json(project / "training/test-scores-end-to-end.json")["rel_gold_entities"]
    gold_f1 = read_json(project / "training/test-scores.json")["rel_f"]
    report = (project / "training/report.html").read_text(encoding="utf-8")
    assert f"F1 of {100 * gold_f1:.2f} on test" in report
    assert ("paired bootstrap" in report) == (nlp.meta["cast_round"] > 0)
    assert "Confusion matrix, on test with gold entities" in report
    assert "Where the errors arise, on test from raw text" in report
    run_python("-m", "spacy", "project", "run", "round", project)
    assert [result["round"] for result in read_json(project / "training/rounds.json")] == [0, 1, 2]


@pytest.mark.slow
def test_compare_workflow_writes_a_table_and_a_report(project):
    run_python("-m", "spacy", "project", "run", "compare", project, "--vars.methods", "Baseline,NS")
    assert "| NS " in (project / "comparisons/own-plain/table.md").read_text()
    assert "NS-seed0" in (project / "comparisons/own-plain/report.html").read_text()


def test_init_checks_its_inputs_before_it_writes(tmp_path, project):
    assert "not an empty directory" in get_cli_error("init", project)
    malformed = write_file(tmp_path / "bad.jsonl", "{")
    assert "bad.jsonl" in get_cli_error("init", tmp_path / "new", "--train", malformed)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("interpolate", [True, False])
def test_init_stores_an_encoder_path_literally(project, interpolate):
    config = load_config(project / "configs/fast.cfg", interpolate=interpolate)
    name = config["components"]["cast_relations"]["model"]["name"]
    assert name == str(project.parent / "Ada's $encoder")


@pytest.mark.slow
def test_wheel_has_the_template_without_symbolic_links(tmp_path):
    """Git for Windows checks a link out as a text file, so the copy omits every link."""

    def list_omitted(directory, names):
        links = [name for name in names if Path(directory, name).is_symlink()]
        return [*links, "ready", "__pycache__"]

    for name in ("spacy_cast", "configs", "assets/corpora.yml", "assets/example.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name, ignore=list_omitted)
        else:
            shutil.copy(ROOT / name, tmp_path / name)
    for name in ("project.yml", "setup.py", "setup.cfg", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    run_python(
        "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=tmp_path
    )
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        for name in (
            "project.yml",
            "assets/corpora.yml",
            "configs/fast.cfg",
            "configs/compare.yml",
        ):
            assert wheel.read(f"spacy_cast/template/{name}") == (ROOT / name).read_bytes()


def run_first_script(project, command_name, variables, is_posix):
    """Run a script of project.yml in this process, split as Weasel does on the platform."""
    overrides = {f"vars.{name}": value for name, value in variables.items()}
    commands = load_project_config(project, overrides=overrides)["commands"]
    [script] = [command["script"][0] for command in commands if command["name"] == command_name]
    run_cli(*shlex.split(script, posix=is_posix)[3:])


@pytest.mark.parametrize("is_posix", [True, False], ids=["posix", "windows"])
@pytest.mark.parametrize(
    ("name", "variable"), [("Ada's  files", "Ada's  files"), ("a$b", r"a\u0024b")]
)
def test_source_variable_reaches_the_command(tmp_path, monkeypatch, name, variable, is_posix):
    monkeypatch.chdir(tmp_path)
    run_cli("init", ".")
    (tmp_path / name).mkdir()
    write_corpus(tmp_path / name / "export.jsonl", range(9))
    write_file(tmp_path / "assets/corpora.yml", {"own": {"train": {"name": "export.jsonl"}}})
    run_first_script(tmp_path, "convert", {"corpus": "own", "source": variable}, is_posix)
    assert read_records(tmp_path / "corpus/own/train.spacy")


@pytest.mark.slow
@pytest.mark.parametrize("quote", ['"', "'"], ids=["current", "release-0.1"])
def test_empty_variables_reach_the_commands_on_windows(tmp_path, monkeypatch, project, quote):
    copy = shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns("training"))
    monkeypatch.chdir(copy)
    text = (copy / "project.yml").read_text()
    for name in ("source", "encoder", "ray"):
        text = text.replace(f'"${{vars.{name}}}"', f"{quote}${{vars.{name}}}{quote}")
    write_file(copy / "project.yml", text)
    shorten_config(copy / "configs/plain.cfg", rounds=0, min_steps=5, pipeline='["cast_relations"]')
    for command_name in ("convert", "train"):
        run_first_script(copy, command_name, {"config": "plain"}, is_posix=False)
    assert (copy / "training/model-best/meta.json").exists()
