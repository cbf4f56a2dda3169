"""Rejecting a text that is too long before any component runs on it."""

from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..data.word_splitting import split_unspaced_tokens
from ..errors import CastError
from ..util.processes import limit_threads_after_fork
from ..util.tokenization import tokenize_text


class CheckedDocFactory:
    """Replaces `nlp.make_doc`, the only step that precedes all components of `nlp`."""

    def __init__(self, nlp: Language):
        self.nlp = nlp

    def __call__(self, text: str) -> Doc:
        limit_threads_after_fork()  # An upstream `transformer` component does not.
        nlp = self.nlp
        if len(text) > nlp.max_length:
            raise CastError(
                f"The text has {len(text):,} characters, and the limit is {nlp.max_length:,}. "
                "Split it, or raise nlp.max_length."
            )
        doc = tokenize_text(nlp.tokenizer, text)
        component: Any
        for name, component in nlp.pipeline:
            if nlp.get_pipe_meta(name).factory == "cast_relations":
                if (
                    nlp.lang == "xx" and component.has_detector
                ):  # Its tokenizer splits only at spaces.
                    doc = split_unspaced_tokens(doc)
                component.check_limits(doc)
        return doc
