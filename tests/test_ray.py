"""Encoding, folds and `predict` on a Ray cluster of two nodes that share no files."""

import json
import sys
import time

import pytest

from spacy_cast.corpora import starter

from .cluster import ADDRESS, TIMEOUT, open_cluster, wait_for_output
from .util import (
    SMALL_DETECTOR,
    format_options,
    read_records,
    read_untimed_rounds,
    run_cli,
    write_file,
)

pytest.importorskip("ray")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3 * TIMEOUT)]

# A worker logs its id and what it encodes. A fold pauses until its node has the file `resume`.
INSTRUMENTATION = """
import os, time, numpy, ray, spacy
from pathlib import Path
from spacy_cast.features.vectors import EncoderVectors

def is_task():
    return ray.is_initialized() and ray.get_runtime_context().get_task_id()

def append_to_log(name, *values):
    with Path.home().joinpath(name).open("a") as file:
        print(*values, file=file)

def log_documents(source, indices, load_documents=EncoderVectors.load_documents):
    if is_task():
        append_to_log("encoded", *indices)
    return load_documents(source, indices)

EncoderVectors.load_documents = log_documents
if is_task():
    append_to_log("workers", os.getpid())

@spacy.registry.misc("pausing")
def build_sampler():
    def sampler(labelled, rng):
        while is_task() and not Path.home().joinpath("resume").exists():
            Path.home().joinpath("paused").touch()
            time.sleep(0.2)
        return numpy.ones_like(labelled)
    return sampler
"""


def start_cli(node, *args):
    return node.start_command(sys.executable, "-m", "spacy_cast", *args, "--ray", ADDRESS)


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.2)


def read_log(node, name):
    return (node.home / name).read_text().split()


def read_predictions(path):
    return [(x.id, x.entities, {r.key for r in x.relations}) for x in read_records(path)]


def test_a_cluster_gives_the_serial_results_also_when_a_node_is_killed(
    tmp_path, tmp_path_factory, monkeypatch, quick_options
):
    monkeypatch.setenv("SPACY_CAST_CACHE", str(tmp_path / "cache"))
    documents = starter.generate(300, "cluster", complete=False)
    train = write_file(tmp_path / "train.json", documents)
    train_args = "train", "fast", *quick_options, *format_options(SMALL_DETECTOR)
    train_args += "--paths.train", train, "--cast.fit.epochs", 1, "--cast.fit.min_steps", 40
    texts = [" ".join(word for words in x["sents"] for word in words) for x in documents]
    lines = [json.dumps({"id": index, "text": text}) for index, text in enumerate(texts)]
    serial, distributed = tmp_path / "serial", tmp_path / "distributed"
    source = write_file(tmp_path / "texts.jsonl", "\n".join(lines))
    predict_args = "predict", serial / "model-best", source
    code = "--code", write_file(tmp_path / "code.py", INSTRUMENTATION)

    with open_cluster(hidden_directory=tmp_path_factory.getbasetemp()) as nodes:
        head, worker = nodes
        assert not worker.run_command("ls", "-A", tmp_path_factory.getbasetemp())
        run_cli(*train_args, "-o", serial)

        process = start_cli(head, *predict_args, tmp_path / "distributed.jsonl", *code)
        run_cli(*predict_args, tmp_path / "serial.jsonl")
        wait_for_output(process)
        expected = read_predictions(tmp_path / "serial.jsonl")
        assert read_predictions(tmp_path / "distributed.jsonl") == expected
        assert sum(len(relations) for *_, relations in expected) > 100
        for node in nodes:
            assert read_log(node, "workers")
            (node.home / "encoded").write_text("")

        sampler = "--cast.sampler.@misc", "pausing"
        process = start_cli(head, *train_args, "-o", distributed, *code, *sampler)
        wait_until(lambda: all((node.home / "paused").exists() for node in nodes), process)
        counts = [len(read_log(node, "encoded")) for node in nodes]
        assert min(counts) > 0
        assert sum(counts) == len(list(tmp_path.glob("cache/*/*.vectors")))  # Each only once.
        assert worker.count_unroutable_requests() == 0
        worker.kill()
        (head.home / "resume").touch()
        wait_for_output(process)
        assert head.count_unroutable_requests() == 0

    assert read_untimed_rounds(distributed) == read_untimed_rounds(serial)
    records = read_records(serial / "self-trained.spacy")
    assert read_records(distributed / "self-trained.spacy") == records
    assert any(relation.origin for record in records for relation in record.relations)
