"""The command `report`."""

import re
import shutil
from unittest import mock

import pytest
from lxml import html

from spacy_cast.cli.console import open_console
from spacy_cast.corpora import starter
from spacy_cast.training.run_directory import RunDirectory

from .browser import MARKUP_TEXT, load_dom
from .comparisons import compare_counts
from .util import ROOT, get_cli_error, read_json, run_cli, write_file


@pytest.fixture
def run_copy(tmp_path, run):
    return shutil.copytree(run, tmp_path / "copy")


@pytest.fixture
def create_report(tmp_path):
    def create(*runs):
        run_cli("report", *runs, "--output", tmp_path / "page.html")
        return html.fromstring((tmp_path / "page.html").read_text(encoding="utf-8"))

    return create


def get_summary_paragraphs(dom):
    return [p.xpath("normalize-space()") for p in dom.xpath("//*[@class='result']/p")]


def get_chart_names(dom):
    return dom.xpath("//img/@alt")


def get_table_cells(dom, class_name):
    rows = dom.xpath(f"//table[@class='{class_name}']//tr")[1:]
    return [[cell.xpath("normalize-space()") for cell in row] for row in rows]


def update_meta(run, **values):
    write_file(run / "model-best/meta.json", read_json(run / "model-best/meta.json") | values)


def format_percent(score):
    return f"{100 * score:.2f}"


def evaluate_on_test(run, corpus, file_name, *options):
    run_cli("evaluate", run / "model-best", corpus / "test.spacy", "-o", run / file_name, *options)
    return read_json(run / file_name)


def test_report_leads_with_raw_text_dev_scores_without_test_scores(run, create_report):
    scores = read_json(run / "model-best/meta.json")["performance"]
    first = get_summary_paragraphs(create_report(run))[0]
    assert first.startswith("From raw text")
    assert f"F1 of {format_percent(scores['rel_f'])} on dev" in first
    assert f"mention F1 of {format_percent(scores['mention_f'])}" in first


def test_report_leads_with_raw_text_test_scores(run_copy, corpus, create_report):
    gold = evaluate_on_test(run_copy, corpus, "test-scores.json")
    raw = evaluate_on_test(run_copy, corpus, "test-scores-end-to-end.json", "--end-to-end")
    dom = create_report(run_copy)
    first, second, *others = get_summary_paragraphs(dom)
    assert first.startswith("From raw text")
    assert f"F1 of {format_percent(raw['rel_f'])} on test" in first
    assert f"mention F1 of {format_percent(raw['mention_f'])}" in first
    assert f"F1 of {format_percent(gold['rel_f'])} on test" in second
    for text in (second, *others, *dom.xpath("//h2/text()")):
        assert "with gold entities" in text.lower()


def test_raw_text_scores_are_never_reported_as_gold(run_copy, corpus, create_report):
    evaluate_on_test(run_copy, corpus, "test-scores.json", "--end-to-end")
    first, *others = get_summary_paragraphs(create_report(run_copy))
    assert first.startswith("From raw text")
    assert "on test" in first
    assert not re.search(r"\d on test", " ".join(others))


def test_report_names_scores_that_an_earlier_release_lacks(run_copy, create_report):
    meta = read_json(run_copy / "model-best/meta.json")
    gold_scores = meta["performance"]["with_gold_entities"]
    write_file(run_copy / "model-best/meta.json", meta | {"performance": gold_scores})
    assert "has not been scored from raw text" in get_summary_paragraphs(create_report(run_copy))[0]

    raw_scores = gold_scores | {"rel_f": 0.0, "rel_gold_entities": False}
    write_file(run_copy / "test-scores-end-to-end.json", raw_scores)
    first = get_summary_paragraphs(create_report(run_copy))[0]
    assert "F1 of 0.00 on test" in first
    assert "mention F1 has not been measured" in first


def test_run_without_mention_detector_has_only_gold_scores(create_report):
    paragraphs = get_summary_paragraphs(create_report(ROOT / "tests/stored/3/run"))
    assert "With gold entities" in paragraphs[0]
    assert "raw text" not in " ".join(paragraphs)


def test_several_runs_are_compared_from_raw_text(run, run_copy, corpus, create_report):
    raw = evaluate_on_test(run_copy, corpus, "test-scores-end-to-end.json", "--end-to-end")
    dom = create_report(run, run_copy, ROOT / "tests/stored/3/run")
    rows = [row.xpath("td/text()") for row in dom.xpath("//*[@id='raw-text']//tr[td]")]
    assert [row[:2] for row in rows] == [[run.name, "dev"], ["copy", "test"]]
    assert rows[1][2] == format_percent(raw["mention_f"])
    assert len(dom.xpath("//*[@id='methods']//tr[td]")) == 3
    assert "different dev sets" in get_summary_paragraphs(dom)[-1]
    assert "different dev sets" not in get_summary_paragraphs(create_report(run, run_copy))[-1]


def test_report_without_a_test_comparison_claims_no_gain(run_copy, create_report):
    update_meta(run_copy, cast_round=1)
    rounds = read_json(run_copy / "rounds.json")
    write_file(run_copy / "rounds.json", [rounds[0] | {"rel_f": 0.1}, *rounds[1:]])
    dom = create_report(run_copy)
    assert "can't tell" in get_summary_paragraphs(dom)[-1]
    assert "helped" not in dom.text_content()


@pytest.mark.parametrize(
    ("baseline", "model", "is_incomplete", "expected"),
    [
        ([(4, 5)] * 30, [(7, 8)] * 30, False, "Self-training helped"),
        ([(7, 8)] * 30, [(4, 5)] * 30, False, "Self-training hurt"),
        ([(5, 8)] * 30, [(7, 8), (4, 8), (4, 8), (6, 8)] * 7 + [(5, 8)] * 2, False, "can't tell"),
        ([(4, 5)] * 30, [(7, 8)] * 5 + [(4, 5)] * 25, False, "can't tell"),
        ([(1, 5)], [(8, 8)], False, "can't tell"),
        # F1 falls from 60 to 58.8, and √(P·R) rises from 60 to 64.5.
        ([(6, 10)] * 30, [(10, 24)] * 30, False, "Self-training hurt"),
        ([(6, 10)] * 30, [(10, 24)] * 30, True, "Self-training helped"),
    ],
)
def test_conclusion_follows_the_interval(run_copy, baseline, model, is_incomplete, expected):
    comparison = compare_counts(baseline, model, is_incomplete=is_incomplete)
    scores = read_json(run_copy / "rounds.json")[1] | {"comparison": comparison}
    write_file(run_copy / "test-scores.json", scores)
    update_meta(run_copy, cast_round=1)
    with mock.patch("spacy_cast.reporting.charts.encode_data_uri", return_value=""):
        run_cli("report", run_copy, "--output", run_copy / "report.html")
    dom = html.fromstring((run_copy / "report.html").read_text(encoding="utf-8"))
    summary = get_summary_paragraphs(dom)[-1]
    assert expected in summary
    assert ("helped" in dom.text_content()) == ("helped" in expected)
    assert ("lack labels too" in summary) == is_incomplete
    [decisive] = dom.xpath("//tr[@class='decisive']/td[1]/text()")
    assert decisive == ("√(P·R)" if is_incomplete else "F1")


def test_report_shows_the_analysis_of_test(run_copy, corpus, create_report):
    gold = evaluate_on_test(run_copy, corpus, "test-scores.json", "--analyze")
    options = "--end-to-end", "--analyze"
    raw = evaluate_on_test(run_copy, corpus, "test-scores-end-to-end.json", *options)
    dom = create_report(run_copy)
    assert "Reliability diagram: precision by score" in get_chart_names(dom)
    *label_rows, _ = get_table_cells(dom, "confusion")
    supports = {name: sum(int(x or 0) for x in counts) for name, *counts in label_rows}
    assert supports == {starter.NAMES[x]: y["support"] for x, y in gold["rel_per_type"].items()}
    support = sum(supports.values())
    missed_counts = [int(row[1]) for row in get_table_cells(dom, "stages")]
    assert len(missed_counts) == 3
    assert sum(missed_counts) == round(support * (1 - raw["rel_r"]))


def test_single_run_without_tail_labels_has_no_degenerate_chart(run_copy, create_report):
    rounds = [x | {"rel_tail_f": None} for x in read_json(run_copy / "rounds.json")]
    write_file(run_copy / "rounds.json", rounds)
    charts = [x for x in get_chart_names(create_report(run_copy)) if re.search("F1|recall", x)]
    assert charts == [
        "Precision, recall and F1 by round",
        "Each label's precision and recall, in round 0 and in the best round",
    ]


def test_report_and_console_show_what_training_recorded(run_copy, create_report, capsys):
    estimate = {"fraction": 0.48, "low": 0.41, "high": 0.55}
    update_meta(
        run_copy,
        cast_selection="It has the best <b>score.",
        cast_validation="out-of-fold",
        cast_missing_labels={
            "source": "review",
            "overall": estimate,
            "labels": dict.fromkeys(starter.NAMES, estimate),
        },
    )
    (run_copy / "round-3").mkdir()
    shutil.copy(run_copy / "round-2/fold-0.json", run_copy / "round-3")
    dom = create_report(run_copy)
    capsys.readouterr()
    with open_console(run_copy) as console:
        console.print_run_summary(RunDirectory(run_copy))
    for text in (" ".join(get_summary_paragraphs(dom)), capsys.readouterr().out):
        assert "It has the best <b>score." in text
        assert "48% of the true relations (90% interval 41% to 55%)" in text
        assert "reviewers' verdicts" in text
        assert "out-of-fold" in text.lower()
    assert not [title for title in dom.xpath("//h2/text()") if "on dev with gold" in title]
    assert "The estimated missing fraction of each label" in get_chart_names(dom)
    assert {row[3] for row in get_table_cells(dom, "labels")} == {"48 (41 to 55)"}


def test_console_prints_each_round_once_and_why_one_is_saved(tmp_path, train_args, capsys):
    for round_count in (1, 2):  # The second command continues the run.
        options = "--cast.rounds", round_count, "--cast.fit.min_steps", 20
        run_cli("train", *train_args(tmp_path, *options))
        output, rounds = capsys.readouterr().out, read_json(tmp_path / "rounds.json")
        rows = [line.split() for line in output.splitlines() if line.startswith("Round")]
        assert [(int(row[1]), row[6]) for row in rows] == [
            (result["round"], format_percent(result["rel_f"])) for result in rounds
        ]
        assert output.count("Dev scores with gold entities") == 1
        meta = read_json(tmp_path / "model-best/meta.json")
        reason = meta.get("cast_selection", "That round has the highest F1 on dev.")
        assert f"round {meta['cast_round']} as {tmp_path / 'model-best'}.\n{reason}" in output


def test_report_rejects_a_directory_without_a_run(tmp_path):
    assert "not a run directory" in get_cli_error(
        "report", tmp_path, "--output", tmp_path / "a.html"
    )


@pytest.mark.slow
@pytest.mark.parametrize("label_count", [3, 96])
def test_browser_shows_user_text_as_text(tmp_path, train_args, label_count):
    starter_labels = list(starter.NAMES)
    for split in ("train", "dev"):
        docs = starter.generate(90, split, complete=split == "dev")
        relations = [relation for doc in docs for relation in doc["labels"]]
        for index, relation in enumerate(relations):
            label_index = index if index < label_count else starter_labels.index(relation["r"])
            relation["r"] = f"{MARKUP_TEXT}{label_index % label_count}"
        for doc in docs:
            doc["sents"] = [[*words, "<script>"] for words in doc["sents"]]
        write_file(tmp_path / f"{split}.json", docs)
    run = tmp_path / "my <i>run"
    paths = "--paths.train", tmp_path / "train.json", "--paths.dev", tmp_path / "dev.json"
    run_cli("train", *train_args(run, *paths))
    options = "--analyze", "--output", run / "test-scores.json"
    run_cli("evaluate", run / "model-best", tmp_path / "dev.json", *options)
    run_cli("report", run, "--output", tmp_path / "page.html")
    dom, rounds = load_dom(tmp_path / "page.html"), read_json(run / "rounds.json")

    assert dom.xpath("//script | //i | //link | //*[@onerror]") == []
    charts = get_chart_names(dom)
    assert "Precision, recall and F1 by round" in charts
    assert "Precision, recall and F1 of each run" not in charts
    assert [uri[:14] for uri in dom.xpath("//img/@src")] == ["data:image/svg"] * len(charts)
    assert dom.xpath("//table[@class='confusion']//th[@scope='row']")[0].text.startswith(
        MARKUP_TEXT
    )
    summary = " ".join(get_summary_paragraphs(dom))
    assert "my <i>run" in summary
    assert format_percent(max(result["rel_f"] for result in rounds)) in summary
    rows = dom.xpath("//table[@class='labels']//tr[td]")
    assert len(rows) == label_count
    assert rows[0][0].text.startswith(MARKUP_TEXT)
    assert sum(int(row[-1].text) for row in rows) == rounds[-1]["n_labels"] - rounds[0]["n_labels"]
    assert dom.xpath("//li/mark[@class='head']")
