"""The cache of a frozen encoder's vectors."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from transformers.models.bert.modeling_bert import BertEmbeddings

import spacy_cast
from spacy_cast.corpora import starter
from spacy_cast.features.cache import CachedVectors
from spacy_cast.features.token_vectors import TOKENS_ONLY, load_token_vectors
from spacy_cast.features.vectors import EncoderVectors
from spacy_cast.pipeline.model import get_encoder

from .components import build_table
from .util import (
    SMALL_DETECTOR,
    get_cli_error,
    read_untimed_rounds,
    run_cli,
    run_python,
    write_file,
)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SPACY_CAST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_repeated_run_does_not_run_the_encoder(run, tmp_path, train_args):
    module_types = set()
    with register_module_forward_hook(lambda module, *_: module_types.add(type(module))):
        run_cli("train", *train_args(tmp_path, "--cast.rounds", 1))
    assert torch.nn.Linear in module_types
    assert torch.nn.Embedding not in module_types
    assert read_untimed_rounds(tmp_path) == read_untimed_rounds(run)[:2]


def test_scoring_dev_from_raw_text_reads_the_cache(quick_overrides, cache_directory):
    encoded_counts = []

    def count_encoded_windows(module, inputs, output):
        if isinstance(module, BertEmbeddings):
            encoded_counts.append(len(output))

    overrides = quick_overrides | SMALL_DETECTOR | {"cast.rounds": 0, "cast.fit.min_steps": 0}
    with register_module_forward_hook(count_encoded_windows):
        nlp = spacy_cast.train("fast", overrides=overrides).nlp
    assert sum(encoded_counts) == 90 + 40
    expected = spacy_cast.evaluate(nlp, quick_overrides["paths.dev"], end_to_end=True)
    assert nlp.meta["performance"]["mention_f"] == pytest.approx(expected["mention_f"], abs=0.01)


def test_a_grown_corpus_encodes_only_its_new_documents(tmp_path, train_args, cache_directory):
    files = []
    for size in (20, 23):
        train = write_file(tmp_path / "train.json", starter.generate(size, "grown", complete=True))
        options = "--paths.train", train, "--cast.rounds", 0, "--cast.fit.min_steps", 0
        run_cli("train", *train_args(tmp_path / str(size), *options))
        files.append({(x, x.stat().st_mtime_ns) for x in cache_directory.rglob("*.vectors")})
    assert files[0] < files[1]
    assert len(files[1] - files[0]) == 3


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["truncated", "overwritten"])
def test_a_damaged_cache_is_rebuilt(run, tmp_path, train_args, cache_directory, filler):
    run_cli("train", *train_args(tmp_path / "a", "--cast.rounds", 0, "--cast.fit.min_steps", 0))
    paths = list(cache_directory.rglob("*.vectors"))
    assert len(paths) == 90 + 40
    for path in paths:
        path.write_bytes(path.read_bytes()[:100] + filler * (path.stat().st_size - 100))
    run_cli("train", *train_args(tmp_path / "b", "--cast.rounds", 0))
    assert read_untimed_rounds(tmp_path / "b") == read_untimed_rounds(run)[:1]


@pytest.mark.slow
def test_two_processes_share_a_cache(tmp_path, train_args, run, cache_directory, monkeypatch):
    def train_in_subprocess(output):
        run_python("-m", "spacy_cast", "train", *train_args(output, "--cast.rounds", 0))
        return read_untimed_rounds(output)

    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(train_in_subprocess, [tmp_path / "a", tmp_path / "b"]))
    assert results == [read_untimed_rounds(run)[:1]] * 2
    assert len(list(cache_directory.rglob("*.vectors"))) == 90 + 40


@pytest.fixture
def open_cache(nlp, cache_directory, monkeypatch):
    """A function that caches one document of 384 kB for each of its words. The limit is 1 MB."""
    monkeypatch.setenv("SPACY_CAST_MAX_CACHE_MB", "1")
    component = nlp.get_pipe("cast_relations")

    def fill_cache(*words, report_progress=lambda count: None):
        table = build_table(component, [nlp.make_doc(f"{word} " * 6000) for word in words])
        source = EncoderVectors(table, TOKENS_ONLY, get_encoder(component.model))
        cached = CachedVectors(source, "fingerprint")
        cached.fill_cache(report_progress)
        return cached

    return fill_cache


def list_files(cache_directory):
    gc.collect()  # Ends the leases of unreferenced caches.
    return {*cache_directory.glob("*/*.vectors")}


def test_the_least_recently_used_document_is_evicted(open_cache, cache_directory):
    cache_directory.mkdir()
    unrelated_file = write_file(cache_directory / "notes.vectors", "text")
    open_cache("a")
    [first] = list_files(cache_directory)
    open_cache("b")
    [second] = list_files(cache_directory) - {first}
    open_cache("a")
    assert list_files(cache_directory) == {first, second}
    open_cache("c")
    remaining = list_files(cache_directory)
    assert len(remaining) == 2
    assert remaining & {first, second} == {first}
    assert unrelated_file.exists()


def test_documents_in_use_are_kept_above_the_limit(open_cache, cache_directory):
    cached = open_cache("a", "b", "c")
    open_cache("d")
    assert len(list_files(cache_directory)) == 4
    assert load_token_vectors(cached, np.arange(3)).shape == (18_000, 32)
    del cached
    assert len(list_files(cache_directory)) == 4
    open_cache("e")
    assert len(list_files(cache_directory)) == 2


HOLD_LEASE = """
import pathlib, sys
from spacy_cast.features.cache_eviction import CacheLease
root = pathlib.Path(sys.argv[1])
lease = CacheLease(root, list(root.glob("*/*.vectors")))
print(flush=True)
input()
"""


def test_the_documents_of_another_process_are_kept_until_it_is_killed(open_cache, cache_directory):
    open_cache("a", "b")
    leased = list_files(cache_directory)
    command = [sys.executable, "-c", HOLD_LEASE, cache_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        open_cache("c")
        assert leased < list_files(cache_directory)
        process.kill()
    open_cache("d", "e")
    assert leased.isdisjoint(list_files(cache_directory))


def test_overlapping_corpora_are_encoded_concurrently(open_cache, cache_directory):
    others = []

    def fill_other_cache(count):
        """Runs while the first cache holds its lock."""
        if not others:
            others.append(pool.submit(open_cache, "b", "c").result(timeout=60))

    with ThreadPoolExecutor() as pool:
        cached = open_cache("a", "b", report_progress=fill_other_cache)
    assert len(list_files(cache_directory)) == 3
    assert not list(cache_directory.rglob("*.partial"))
    assert torch.equal(
        load_token_vectors(cached, np.array([1])), load_token_vectors(others[0], np.array([0]))
    )


def test_an_invalid_size_limit_is_rejected(tmp_path, train_args, monkeypatch):
    monkeypatch.setenv("SPACY_CAST_MAX_CACHE_MB", "20GB")
    message = get_cli_error("train", *train_args(tmp_path))
    assert "SPACY_CAST_MAX_CACHE_MB must be a whole number, but is 20GB" in message
