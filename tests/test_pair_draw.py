"""The CAST authors' draw of the pairs without a label, in a whole run."""

import spacy_cast
from spacy_cast.training.run_directory import RunDirectory

from .records import create_record, write_corpus, write_records


def test_a_pair_that_the_draw_omits_gets_no_pseudo_label(tmp_path, tiny_overrides):
    """An unlabelled document draws twice from two pairs, and omits each with probability 1/4."""
    records = [create_record(index, "founded" if index % 4 else None) for index in range(120)]
    spacy_cast.train(
        "plain",
        train=write_records(tmp_path / "train.jsonl", records),
        dev=write_corpus(tmp_path / "dev.jsonl", range(200, 210)),
        output_directory=tmp_path / "run",
        overrides=tiny_overrides
        | {
            "cast.pair_draw": "with_replacement",
            "cast.resampler.@misc": "spacy_cast.VST.v1",
            "cast.rounds": 2,
            "cast.fit.min_steps": 15,
        },
    )
    directory = RunDirectory(tmp_path / "run")
    first, second = (
        {triple for fold in directory.load_selections(index) for triple in fold.kept}
        for index in (1, 2)
    )
    predicted = {triple for index in (0, 1) for triple in directory.load_fold(2, index).held_out}
    assert len(predicted) == 120
    assert 15 < len(first) < 30
    assert not second
