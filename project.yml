title: "spacy-cast"
description: "Train a relation extractor on incomplete labels, with class-adaptive self-training."

# Override with the directory named: spacy project run cast . --vars.corpus docred
# Weasel inserts a value into JSON unescaped: in a path, write / for \ and \u0024 for a dollar sign.
vars:
  corpus: "starter"   # or a name in assets/corpora.yml
  source: "assets"    # a directory that is searched for the corpus's files before any download
  config: "fast"      # a file in configs/
  encoder: ""         # a model's name or directory; overrides the config
  gpu_id: -1
  ray: ""             # `local` or a cluster's address, to train the folds in parallel
  # For `compare`:
  compare_config: "plain"
  methods: "all"      # or names in configs/compare.yml, such as Baseline,CAST,GAIN,CAST+GAIN
  seeds: "0"          # such as 0,1,2
  betas: ""           # such as 0,0.5,1
  suffix: ""          # appended to the directory's name, to separate runs with another encoder

workflows:
  cast: [convert, train, evaluate, report, predict]
  compare: [convert, compare-methods]
  round: [train-folds, score-labels, resample, train-round]

commands:
  - name: convert
    help: "Find or download the corpus, check its hashes and convert it to DocBin."
    script:
      - >-
        python -m spacy_cast prepare ${vars.corpus} corpus/${vars.corpus} --source "${vars.source}"

  - name: train
    help: "Run all rounds, or continue them. A different run in training/ moves to earlier-runs/."
    script:
      - >-
        python -m spacy_cast train configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id} --ray "${vars.ray}"
        --archive earlier-runs

  - name: evaluate
    help: "Score the best model on test, from raw text and with gold entities, and compare it with round 0."
    script:
      - >-
        python -m spacy_cast evaluate training/model-best corpus/${vars.corpus}/test.spacy
        --train corpus/${vars.corpus}/train.spacy --gpu-id ${vars.gpu_id}
        --output training/test-scores-end-to-end.json --end-to-end --analyze
      - >-
        python -m spacy_cast evaluate training/model-best corpus/${vars.corpus}/test.spacy
        --train corpus/${vars.corpus}/train.spacy --gpu-id ${vars.gpu_id}
        --output training/test-scores.json --analyze

  - name: report
    help: "Write training/report.html."
    script:
      - "python -m spacy_cast report training --output training/report.html"

  - name: predict
    help: "Print the relations in assets/example.txt."
    script:
      - "python -m spacy_cast predict training/model-best assets/example.txt -"

  - name: suggest
    help: "Write the relations that the annotators most likely missed to suggestions.csv."
    script:
      - "python -m spacy_cast suggest training suggestions.csv"

  - name: compare-methods
    help: "Run the paper's methods side by side, and write their table and report."
    script:
      - >-
        python -m spacy_cast compare configs/${vars.compare_config}.cfg
        --output comparisons/${vars.corpus}-${vars.compare_config}${vars.suffix} --corpus ${vars.corpus}
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --test corpus/${vars.corpus}/test.spacy
        --methods "${vars.methods}" --seeds "${vars.seeds}" --betas "${vars.betas}"
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id} --ray "${vars.ray}"
      - >-
        python -m spacy_cast report comparisons/${vars.corpus}-${vars.compare_config}${vars.suffix}
        --output comparisons/${vars.corpus}-${vars.compare_config}${vars.suffix}/report.html

  - name: train-folds
    help: "Step 1 of a round by hand: train the fold models, and round 0 if it is missing."
    script:
      - >-
        python -m spacy_cast step train-folds configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id} --ray "${vars.ray}"

  - name: score-labels
    help: "Step 2: measure each label's precision and recall on dev."
    script:
      - >-
        python -m spacy_cast step score-labels configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id}

  - name: resample
    help: "Step 3: choose the pseudo-labels to keep."
    script:
      - >-
        python -m spacy_cast step resample configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id}

  - name: train-round
    help: "Step 4: train the round's model on all labels so far."
    script:
      - >-
        python -m spacy_cast step train-round configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id}

  - name: fine-tune
    help: "After the last round by hand: fine-tune the best round's model."
    script:
      - >-
        python -m spacy_cast step fine-tune configs/${vars.config}.cfg --output training
        --paths.train corpus/${vars.corpus}/train.spacy --paths.dev corpus/${vars.corpus}/dev.spacy
        --encoder "${vars.encoder}" --gpu-id ${vars.gpu_id}

  - name: ready-model
    help: "In a clone of spacy-cast: rebuild the pipeline of spacy_cast.load('docred'), and score it."
    script:
      - >-
        python -m spacy_cast prepare docred corpus/docred --source "${vars.source}"
      - >-
        python -m spacy_cast train configs/fast.cfg --output training-ready/teacher --cast.rounds 0
        --paths.train corpus/docred/train.spacy --paths.dev corpus/docred/dev.spacy
        --gpu-id ${vars.gpu_id} --archive earlier-runs
      - "python -m ready_model.build_corpus corpus/docred training-ready/teacher/model-best corpus/ready"
      - >-
        python -m spacy_cast train configs/ready.cfg --output training-ready/student
        --init-from training-ready/teacher/model-best
        --paths.train corpus/ready/train.spacy --paths.dev corpus/ready/dev.spacy
        --gpu-id ${vars.gpu_id} --archive earlier-runs
      - >-
        python -m spacy_cast pack training-ready/student/model-best spacy_cast/ready/docred
        --revision e2da8e2f811d1448a5b465c236feacd80ffbac7b --components.cast_relations.threshold 0.45
        --components.cast_relations.single_valued '["P19","P20","P569","P570"]'
      - "python -m spacy_cast evaluate spacy_cast/ready/docred corpus/docred/test.spacy"
      - "python -m spacy_cast evaluate spacy_cast/ready/docred corpus/docred/test.spacy --end-to-end"
      - "python -m ready_model.behaviour spacy_cast/ready/docred test"
