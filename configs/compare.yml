# What `compare` runs. A method is a set of overrides of the config; add your own.
methods:
  Baseline:
    cast.rounds: 0
  SSR-PU:
    cast.rounds: 0
    cast.loss.@misc: spacy_cast.SSRPULoss.v1
    # Its authors' settings. A label's positive term exists only in the batches that contain it.
    cast.fit.batch_size: 4
    cast.fit.epochs: 30
    cast.fit.learn_rate: 0.0001
    cast.fit.weight_decay: 0.0
    <<: &all_pairs
      cast.fit.negatives: 1.0
      cast.pair_draw: null
    components.cast_relations.threshold_scale: 1.0
    components.cast_relations.max_labels: null
  NS:
    cast.rounds: 0
    cast.sampler.@misc: spacy_cast.NegativeSampling.v1
  VST:
    cast.resampler.@misc: spacy_cast.VST.v1
  CREST:
    cast.resampler.@misc: spacy_cast.CREST.v1
  CAST:
    cast.resampler.@misc: spacy_cast.CAST.v1
    cast.resampler.beta: 1.0

# A backbone replaces the config's pair model. `GAIN` trains one model, and `CAST+GAIN` runs a
# method on it. docs/comparison.md states what differs from the published models.
backbones:
  MaxPool:
    <<: &binary
      cast.loss.@misc: spacy_cast.BinaryCrossEntropyLoss.v1
      cast.threshold_search: per_label
      cast.pair_draw: null
      components.cast_relations.model.marker: null
      components.cast_relations.max_labels: null
    components.cast_relations.model.head: {"@misc": spacy_cast.MaxPoolHead.v1}
  BRAN:
    <<: *binary
    components.cast_relations.model.head: {"@misc": spacy_cast.BRANHead.v1}
  BRAN-scratch:
    <<: *binary
    components.cast_relations.model.head: {"@misc": spacy_cast.BRANScratchHead.v1}
    components.cast_relations.model.frozen: true  # Only the encoder's tokenizer is used.
    cast.fit.learn_rate: 0.0005
  GAIN:
    <<: *binary
    components.cast_relations.model.head: {"@misc": spacy_cast.GAINHead.v1}
    cast.threshold_search: global
    cast.fit.negatives: 1.0
    cast.fit.negatives_per_positive: 4
    cast.fit.batch_size: 5
    cast.fit.learn_rate: 0.001
    cast.fit.encoder_learn_rate: 0.00001
    cast.fit.weight_decay: 0.0001
  DocuNet:
    <<: &pair_table
      <<: *all_pairs
      cast.fit.batch_size: 4
      cast.fit.learn_rate: 0.0001
      cast.fit.encoder_learn_rate: 0.00003
      components.cast_relations.threshold_scale: 1.0
      components.cast_relations.max_labels: 4
    components.cast_relations.model.head: {"@misc": spacy_cast.DocuNetHead.v1}
    cast.loss.@misc: spacy_cast.BalancedSoftmaxLoss.v1
  KD-DocRE:
    <<: *pair_table
    components.cast_relations.model.head: {"@misc": spacy_cast.KDDocREHead.v1}
    cast.loss.@misc: spacy_cast.AdaptiveFocalLoss.v2

# For each corpus: overrides for `all` methods or for some methods and backbones, and the test F1
# in Tan et al. (2023). Their methods' scores are means of five runs with a fine-tuned encoder.
corpora:
  docred:
    published:
      BERT-base: {Baseline: 43.52, SSR-PU: 56.84, NS: 57.22, VST: 59.56, CREST: 58.48, CAST: 61.36,
        GAIN: 45.82}
      RoBERTa-large: {Baseline: 49.32, SSR-PU: 61.05, NS: 61.58, VST: 63.21, CREST: 62.81, CAST: 65.32,
        DocuNet: 45.99, KD-DocRE: 47.57}
  docred-incomplete-dev:
    published:
      BERT-base: {Baseline: 43.52, SSR-PU: 56.14, NS: 55.78, VST: 56.71, CREST: 57.72, CAST: 59.14}
  redocred:
    methods:
      NS: {cast.sampler.gamma: 0.7}
    published:
      Re-DocRED train: {Baseline: 72.61, NS: 73.16, VST: 74.14, CREST: 74.17, CAST: 74.67}
  chemdisgene:
    all: &typed
      components.cast_relations.candidates.@misc: spacy_cast.TypePairs.v1
    published:
      PubMedBERT: {Baseline: 42.73, SSR-PU: 48.56, NS: 47.47, VST: 51.24, CREST: 49.28, CAST: 54.03,
        BRAN-scratch: 32.5, MaxPool: 42.1, BRAN: 43.8}
  chemdisgene-small:
    all: *typed
  bc5cdr:
    all: *typed
  bc5cdr-thinned:
    all: *typed
  semeval:
    all: &sentences  # A sentence has one pair, so there is no time to save by skipping any.
      cast.fit.negatives: 1.0
      cast.fit.batch_size: 64
    methods:
      NS: {cast.sampler.gamma: 0.5}
      SSR-PU: &sentence_batches {cast.fit.batch_size: 64}
  tacred:
    all: *sentences
    methods:
      NS: {cast.sampler.gamma: 0.5}
      SSR-PU: *sentence_batches
    published:
      TACRED train: {Baseline: 53.87, NS: 57.86, VST: 59.17, CREST: 59.21, CAST: 60.18}
  retacred:
    all: *sentences
    methods:
      NS: {cast.sampler.gamma: 0.7}
      SSR-PU: *sentence_batches
    published:
      Re-TACRED train: {Baseline: 87.91, NS: 86.97, VST: 86.65, CREST: 87.45, CAST: 87.78}
