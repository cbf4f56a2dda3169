# The corpora that `--vars.corpus` can name. docs/corpora.md explains the keys.
# A hash is of the uncompressed content.

# Trains on DocRED (Yao et al. 2019), which lacks about two relations in three, and measures on
# Re-DocRED (Tan et al. 2022). Both are under the MIT licence.
docred: &docred
  train:
    url: https://huggingface.co/datasets/thunlp/docred/resolve/7985b4e0371e6c61a756feb41b7b27becf71c666/data/train_annotated.json.gz
    sha256: 7e706348a02cf91f38bd8c379f934ab61aedadc901fca10d962c1d82ab78e95b
  dev: &redocred-dev
    url: https://raw.githubusercontent.com/tonytan48/Re-DocRED/main/data/dev_revised.json
    sha256: 051ee1d057204a5d08ef5502beacdadf191245b5eaf0e29ec2c607cf002c016f
  test:
    url: https://raw.githubusercontent.com/tonytan48/Re-DocRED/main/data/test_revised.json
    sha256: ea673b7ef91e16510d7eb88863d3903e47318dc5653ef361266f27ae3b84723c
  names:
    url: https://huggingface.co/datasets/thunlp/docred/resolve/7985b4e0371e6c61a756feb41b7b27becf71c666/data/rel_info.json.gz
    sha256: 5ecf4e5e55c179fc83a3a3d19baa01efffecb26ba5edc0b4ac5a54ddf61fe3de
  frequent: [P17, P131, P27, P150, P175, P577, P463, P527, P495, P361]

# The first 600 training documents, for sweeps.
docred-600:
  <<: *docred
  limit: 600

# A small project: dev is held out from the first 300 training documents, so it lacks relations too.
docred-300:
  <<: *docred
  dev: null
  limit: 300

# The same on Re-DocRED's dev documents, whose complete labels can answer a review.
redocred-300:
  <<: *docred
  train:
    <<: *redocred-dev
    inherited_only: true
  dev: null
  limit: 300

# Dev has only the labels that it inherited from DocRED.
docred-incomplete-dev:
  <<: *docred
  dev:
    <<: *redocred-dev
    inherited_only: true
  dev_complete: false

redocred:
  <<: *docred
  train:
    url: https://raw.githubusercontent.com/tonytan48/Re-DocRED/main/data/train_revised.json

# ChemDisGene (Zhang et al. 2022, CC0). Train and dev are distantly labelled, and test is the
# final gold set. The files are in Git LFS: clone github.com/chanzuckerberg/ChemDisGene
# and name the clone with --vars.source.
chemdisgene: &chemdisgene
  train:
    name: train_abstracts.txt
    tables:
      - name: train_relationships.tsv
  dev:
    name: dev_abstracts.txt
    tables:
      - name: dev_relationships.tsv
  test:
    url: https://raw.githubusercontent.com/www-Ye/SSR-PU/938e87e448ad/dataset/chemdisgene/test.anno_all.json
    sha256: 63550781e934a0b80b7be1caee9d457111d62dfa94c76c6600865ad9cf810e6e
  dev_complete: false
  global_ids: true

# Trains on the distantly labelled test file, without the gold set's documents. The files are those
# of the corpus's first release.
chemdisgene-small: &chemdisgene-small
  <<: *chemdisgene
  train:
    url: https://raw.githubusercontent.com/chanzuckerberg/ChemDisGene/fdc2d24601f62a3835d28c909e89e1ea216830c8/data/ctd_derived/test_abstracts.txt.gz
    sha256: 17a2b1960106b0b87d9a524c60e7013a86f1e0f48c04bd103d19fc67be044bc3
    tables:
      - url: https://raw.githubusercontent.com/chanzuckerberg/ChemDisGene/fdc2d24601f62a3835d28c909e89e1ea216830c8/data/ctd_derived/test_relationships.tsv.gz
        sha256: ffd7c0d2afe2bf74800880010ce47b750cb1cb89df3bbc59187660f3051aeecd
  dev:
    url: https://raw.githubusercontent.com/chanzuckerberg/ChemDisGene/fdc2d24601f62a3835d28c909e89e1ea216830c8/data/ctd_derived/dev_abstracts.txt.gz
    sha256: 972ca66fdc5091ceb1c33c500736023e8eab87190319514334823d11fb1defe3
    tables:
      - url: https://raw.githubusercontent.com/chanzuckerberg/ChemDisGene/fdc2d24601f62a3835d28c909e89e1ea216830c8/data/ctd_derived/dev_relationships.tsv.gz
        sha256: 920650a7aff6e8bfe243330c1a8a3274ad79581bdb693a02b2147f8d175b89b8

# The same, with the labels from the Comparative Toxicogenomics Database marked as distant.
chemdisgene-small-distant:
  <<: *chemdisgene-small
  distant: [train, dev]

# BioCreative V CDR (Li et al. 2016, public domain).
bc5cdr: &bc5cdr
  train:
    url: https://raw.githubusercontent.com/patverga/bran/2a67c3dc8edc/data/cdr/CDR_TrainingSet.PubTator.txt.gz
    sha256: 7afcec134e3d4871e74b0398d92850d3c9ac94c0bdc780003f2d60184c012bd8
  dev:
    url: https://raw.githubusercontent.com/patverga/bran/2a67c3dc8edc/data/cdr/CDR_DevelopmentSet.PubTator.txt.gz
    sha256: 9e18d8e700168887a7919e62f67ac2ce2357e3f409a48ee992906abdd80fe3e5
  test:
    url: https://raw.githubusercontent.com/patverga/bran/2a67c3dc8edc/data/cdr/CDR_TestSet.PubTator.txt.gz
    sha256: a3c48d5f35bdfce20c2371778abedc9fd24d1da092207072e5181ad53c8d0e2f

bc5cdr-thinned:
  <<: *bc5cdr
  keep_labels: [0.4, 0.4]

# SemEval-2010 Task 8 (Hendrickx et al. 2010, CC BY 3.0). Dev is held out from train before
# the labels are dropped.
semeval:
  train:
    url: https://raw.githubusercontent.com/sahitya0000/Relation-Classification/8eebbf272701/corpus/SemEval2010_task8_training/TRAIN_FILE.TXT
    sha256: c22fee88957d245a4b1650c6743eb8c594dcdeffc6a2aa1fa6cced059eebf0e3
  test:
    url: https://raw.githubusercontent.com/sahitya0000/Relation-Classification/8eebbf272701/corpus/SemEval2010_task8_testing_keys/TEST_FILE_FULL.TXT
    sha256: 9ec7a35d5582b4da0fb72aa55a6121bc414ade573459e1dcf68bf189f8c18ae8
  dev_complete: true
  keep_labels: [0.2, 0.8]
  frequent: 5

# CoNLL04 (Roth and Yih 2004), in the split that SpERT uses. Its source states no licence.
conll04: &conll04
  train:
    url: https://raw.githubusercontent.com/YoumiMa/TablERT-CNN/055333c2b0dfff48fbab8fa73367cc0766c89862/data/datasets/conll04/conll04_train.json
    sha256: 5f9e9d97c954a21da8929618cf9f1e2b408ff5f1a9936425e5785cbd3c54a380
  dev:
    url: https://raw.githubusercontent.com/YoumiMa/TablERT-CNN/055333c2b0dfff48fbab8fa73367cc0766c89862/data/datasets/conll04/conll04_dev.json
    sha256: f35e81e68da81914286f37f9d66230e6be79f5ff82466438135a2c1873b4f660
  test:
    url: https://raw.githubusercontent.com/YoumiMa/TablERT-CNN/055333c2b0dfff48fbab8fa73367cc0766c89862/data/datasets/conll04/conll04_test.json
    sha256: 6e5788026281f1678ab0d0dda64a304241574b5e7b806b57fe3e796a1acf95b9

# Each relation of train and dev is dropped with probability 0.5.
conll04-thinned:
  <<: *conll04
  keep_labels: [0.5, 0.5]
  keep_dev_labels: [0.5, 0.5]
  dev_complete: false

# NEREL 1.1 (Loukachevitch et al. 2021): Russian news with nested mentions. Its source states no
# licence. Clone github.com/nerel-ds/NEREL, check out 8f07d3e410f3, and name the clone with
# --vars.source. The configs are for English: create the project with `init --lang ru`.
nerel:
  train:
    name: NEREL-v1.1/train
    sha256: 5c84a7568e64988d05f865b5cb1aaf9f60eeee225d0496534887d87c600c7911
  dev:
    name: NEREL-v1.1/dev
    sha256: 938bd94b086c74bd22f55bda07b642faaf0f2daf73ecf198cc9f1bd87873b934
  test:
    name: NEREL-v1.1/test
    sha256: edeb710b844a22b054c30ba93584f2b182658cb3ef019b76e755e34b1ca7a729
  lang: ru

# TACRED is licensed by the LDC. Put train.json, dev.json and test.json in the directories tacred/
# and retacred/ below --vars.source.
tacred: &tacred
  train: {name: tacred/train.json}
  dev: {name: retacred/dev.json}
  test: {name: retacred/test.json}
  frequent: 5

retacred:
  <<: *tacred
  train: {name: retacred/train.json}
