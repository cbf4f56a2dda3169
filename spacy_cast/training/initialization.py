"""Initialising a pipeline from `[initialize]` and the corpora, as `spacy train` does."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from spacy.schemas import validate_init_settings
from spacy.training import Example
from spacy.util import registry
from thinc.api import fix_random_seed

from ..data.corpus import Corpus
from ..data.schema import LabelSchema
from ..decoding.rule_mining import mine_rules
from ..decoding.rules import RuleSet
from ..encoder.tok2vec import FROZEN_TOK2VEC_MESSAGE, has_transformer
from ..errors import CastError, format_truncated_list
from ..pipeline.model import get_pair_model_shim, get_tok2vec
from ..pipeline.reader import build_example
from ..pipeline.upstream import link_upstream_components
from ..util.random_state import RandomState
from .callbacks import Callbacks
from .config import TrainingConfig
from .corpora import check_labels
from .transfer.adaptation import adapt_component, select_grouping
from .validation import ValidationPlan

logger = logging.getLogger(__name__)


class InitializedPipeline:
    """Initialises `config.nlp`. The corpora are read after the tokenizer has been initialised.

    load_corpora: Returns the train and the dev corpus.
    can_train_on_dev: False keeps dev held out, as a run that started that way requires.
    """

    def __init__(
        self,
        config: TrainingConfig,
        load_corpora: Callable[[], tuple[Corpus, Corpus]],
        *,
        can_train_on_dev: bool,
        callbacks: Callbacks | None = None,
    ):
        self._nlp, self._load_corpora = config.nlp, load_corpora
        self._undirected = config.component.schema.undirected
        self.initial_strings: list[str] = []  # The string store before it saw the corpora.
        nlp, name = config.nlp, config.component.name
        frozen = nlp.config["training"]["frozen_components"]
        if name in frozen:
            raise CastError(
                f"training.frozen_components lists {name!r}, so there is nothing to train."
            )
        # The components that compute the relation component's vectors. They are never trained.
        self.upstream_components = link_upstream_components(nlp)
        # The components that `[training]` applies to.
        excluded = (name, *frozen, *self.upstream_components)
        self.other_components = [x for x in nlp.pipe_names if x not in excluded]
        self._check_tok2vec(config)
        fix_random_seed(config.seed)
        names = (*self.upstream_components, *self.other_components)
        with nlp.select_pipes(enable=[x for x in names if x not in config.sourced_components]):
            nlp.initialize(lambda: self.train_examples)
        link_upstream_components(nlp)  # Gives a listener the width of a new transformer.
        self.random_state = RandomState()
        self.train, self.dev = self._corpora
        is_frozen = get_pair_model_shim(config.component.model).configured_settings.frozen
        self.plan = ValidationPlan.from_corpora(
            self.train, self.dev, config.cast, can_train_on_dev=can_train_on_dev and is_frozen
        )
        if config.teacher:  # A student has no fold models.
            self.plan = replace(self.plan, is_out_of_fold=False, trains_on_dev=False)
        self.training_corpus = self.plan.select_training_corpus(self.train, self.dev)
        corpus = self.training_corpus
        if config.teacher:
            config.teacher.check_corpus(corpus)
        if not (config.teacher and self.dev.labels <= {*config.teacher.component.labels}):
            check_labels(corpus, corpus if self.plan.trains_on_dev else self.dev)
        self._initialize_relation_component(config, callbacks or Callbacks())

    @cached_property
    def train_examples(self) -> list[Example]:
        return self.build_examples(self._corpora[0])

    def build_examples(self, corpus: Corpus) -> list[Example]:
        """Return examples that start from the raw text of `corpus`."""
        return [
            build_example(doc, self._nlp, gold_entities=False) for doc in corpus.docs if len(doc)
        ]

    @cached_property
    def _corpora(self) -> tuple[Corpus, Corpus]:
        self.initial_strings = list(self._nlp.vocab.strings)
        train, dev = self._load_corpora()
        return train.canonicalize(self._undirected), dev.canonicalize(self._undirected)

    def _mine_rules(self) -> RuleSet:
        """A held-out dev set is mined alone, as it can have labels that train omits by design."""
        sources = [self.training_corpus] if self.plan.is_out_of_fold else []
        if not self.plan.trains_on_dev:
            sources.append(self.dev)
        labels = self.training_corpus.labels
        rules = {rule.key: rule for x in sources for rule in mine_rules(x.records, labels).rules}
        return RuleSet(list(rules.values()))

    def _check_tok2vec(self, config: TrainingConfig) -> None:
        """Reject or warn of settings that need gradients for a `tok2vec`, which stays frozen."""
        nlp, component, fine_tune = config.nlp, config.component, config.cast.fine_tune
        tok2vec = get_tok2vec(component.model)
        if tok2vec is None:
            return
        if fine_tune.epochs and fine_tune.encoder_learn_rate:
            raise CastError(FROZEN_TOK2VEC_MESSAGE)
        layers = {component.name: tok2vec} | {
            name: getattr(nlp.get_pipe(name), "model", None) for name in self.upstream_components
        }
        is_pretrained = nlp.config.interpolate()["initialize"]["init_tok2vec"] or any(
            layer is not None and (name in config.sourced_components or has_transformer(layer))
            for name, layer in layers.items()
        )
        if not is_pretrained:
            logger.warning(
                "The weights behind components.%s.model.tok2vec are random, and `spacy-cast train` "
                "does not train them. Source a trained component, or use `spacy train`.",
                component.name,
            )

    def _initialize_relation_component(self, config: TrainingConfig, callbacks: Callbacks) -> None:
        """Unlike `component.initialize`, this also adds the labels that the rules imply."""
        component, name = config.component, config.component.name
        section = self._nlp.config.interpolate()["initialize"]["components"].get(name, {})
        resolved = registry.resolve({name: section})[name]
        arguments = validate_init_settings(
            component.initialize, resolved, section="components", name=name
        )
        declared, corpus = arguments.get("labels"), self.training_corpus
        if declared is not None and (unknown := sorted(corpus.labels - {*declared})):
            raise CastError(
                f"initialize.components.{name}.labels lacks {format_truncated_list(unknown)}, "
                f"which {self.train.name} has."
            )
        rules = self._mine_rules() if config.cast.rules else RuleSet()
        records = [rules.complete_record(record, {}) for record in corpus.records]
        schema = config.teacher.component.schema if config.teacher else LabelSchema()
        schema = replace(schema, undirected=self._undirected).add_labels(declared or ())
        schema = schema.add_records(records).add_names(self.dev.label_names)
        source_grouping = component.grouping
        if config.source:
            logger.info("Training starts from %s, with its encoder.", config.source.name)
            adapt_component(self._nlp, schema, replace(corpus, records=records), callbacks)
            schema = component.schema
        component.prepare_training(schema, self.train.docs, keep_weights=True)
        if config.teacher:
            component.grouping = config.teacher.component.grouping
        elif config.source and config.source.has_same_grouper:
            component.grouping = select_grouping(component, source_grouping, self.dev)
        component.decoder = component.decoder.replace_step(rules)
        component.loss_config = config.cast_section["loss"]
