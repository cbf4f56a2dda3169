"""From Docs and their entities to a `PairTable`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

from ..data.records import EntityRecord, Record
from ..data.schema import LabelSchema
from ..data.whitespace import remove_space_tokens
from ..data.word_splitting import has_unspaced_script, split_like_tokenizer, split_unspaced_tokens
from ..encoder.subwords import get_spaced_text, tokenize_unspaced_doc, tokenize_words
from ..encoder.tok2vec import get_token_attributes
from ..util.arrays import compute_offsets
from .candidates import CandidateGenerator
from .inputs import UNKNOWN_TYPE, DocumentInput
from .mentions import Mentions, find_sentence_starts
from .positional import compute_positional_features
from .table import PairTable


@dataclass(frozen=True, kw_only=True)
class TokenizedDoc:
    """The part of a document's input that does not depend on its entities.

    doc: With the words that the model reads.
    compact_doc, kept_indices: The result of `remove_space_tokens`, unless that is empty.
    sentence_indices: (len(compact_doc),).
    tokens: The token ids, and each word's span of them. None if they depend on markers.
    """

    doc: Doc
    compact_doc: Doc
    kept_indices: np.ndarray
    sentence_indices: np.ndarray
    tokens: tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True, kw_only=True)
class FeatureExtractor:
    """Converts annotated Docs to arrays.

    tokenizer: The encoder's. None for a spaCy `tok2vec`, whose tokens are those of the Doc.
    marker: The text to insert before and after each mention, if any.
    word_tokenizer: The pipeline's tokenizer, by which tokens are split further. With it, a script
        without spaces is also read by character, as it is written. None takes tokens as they are.
    type_map: From a mention detector's types to those of `schema`.
    """

    schema: LabelSchema
    tokenizer: Any
    marker: str | None
    word_tokenizer: Callable[[str], Doc] | None
    generate_candidates: CandidateGenerator
    type_map: Mapping[str, str]

    def build_table(
        self,
        docs: Sequence[Doc],
        records: Sequence[Record],
        mention_scores: Sequence[Mapping[Span, float]] | None = None,
        *,
        tokenized: Sequence[TokenizedDoc] | None = None,
    ) -> PairTable:
        """Return the candidate pairs of `docs`, between the entities of `records`.

        mention_scores: For each document, the scores of its detected mentions.
        tokenized: The result of `tokenize_doc` for each document, if it is computed already.
        """
        mention_scores = mention_scores or [{}] * len(docs)
        inputs = tokenized or map(self.tokenize_doc, docs)
        return PairTable(list(map(self._build_input, inputs, records, mention_scores, strict=True)))

    def tokenize_doc(self, doc: Doc) -> TokenizedDoc:
        if self.word_tokenizer is not None:
            doc = split_unspaced_tokens(split_like_tokenizer(doc, self.word_tokenizer))
        compact_doc, kept_indices = remove_space_tokens(doc)
        if not len(compact_doc):
            compact_doc, kept_indices = doc, np.arange(len(doc))
        if self.marker:
            tokens = None
        elif self.tokenizer is None:
            tokens = get_token_attributes(doc), np.stack([kept_indices, kept_indices + 1], 1)
        elif self.word_tokenizer is not None and has_unspaced_script(compact_doc.text):
            tokens = tokenize_unspaced_doc(self.tokenizer, compact_doc)
        else:
            tokens = self._tokenize_words(compact_doc)
        return TokenizedDoc(
            doc=doc,
            compact_doc=compact_doc,
            kept_indices=kept_indices,
            sentence_indices=np.cumsum(find_sentence_starts(compact_doc), dtype=int) - 1,
            tokens=tokens,
        )

    def map_type(self, entity_type: str) -> str:
        """Apply `type_map` if the schema knows the mapped type and not `entity_type`."""
        mapped, known = self.type_map.get(entity_type, entity_type), self.schema.entity_types
        return mapped if entity_type not in known and mapped in known else entity_type

    def _build_input(
        self, tokenized: TokenizedDoc, record: Record, mention_scores: Mapping[Span, float]
    ) -> DocumentInput:
        scores = {(span.start_char, span.end_char): x for span, x in mention_scores.items()}
        entities = record.entities or ()
        type_indices = {
            name: i for i, name in enumerate(self.schema.entity_types, UNKNOWN_TYPE + 1)
        }
        types = [self.map_type(entity.label) for entity in entities]
        known_types = [name if name in type_indices else None for name in types]
        mentions = _locate_mentions(tokenized, entities, known_types)
        if record.pair is None:
            pairs = self.generate_candidates(mentions, self.schema.type_pairs)
        else:
            pairs = np.array([record.pair])
        token_ids, word_spans = tokenized.tokens or self._tokenize_words(
            tokenized.compact_doc, mentions
        )
        characters = tokenized.doc.to_array(["IDX", "LENGTH"])[tokenized.kept_indices]
        starts, lengths = characters.astype(int).T
        return DocumentInput(
            token_ids=token_ids,
            word_token_spans=word_spans,
            word_character_spans=np.stack([starts, starts + lengths], 1),
            mention_token_spans=self._get_mention_spans(mentions, word_spans, len(token_ids)),
            mention_entity_indices=mentions.entity_indices,
            mention_sentence_indices=mentions.sentence_indices,
            entity_types=np.array([type_indices.get(name, UNKNOWN_TYPE) for name in types], int),
            entity_scores=np.array([max(scores.get(x, 1.0) for x in e.offsets) for e in entities]),
            pairs=pairs,
            positional_features=compute_positional_features(mentions, pairs),
            is_exclusive=record.pair is not None,
        )

    def _get_mention_spans(
        self, mentions: Mentions, word_spans: np.ndarray, token_count: int
    ) -> np.ndarray:
        """Return each mention's span of tokens, or that of its opening marker."""
        # A mention without subword tokens is represented by its neighbour's.
        starts = np.minimum(word_spans[mentions.starts, 0], token_count - 1)
        ends = (
            starts + 1 if self.marker else np.maximum(word_spans[mentions.ends - 1, 1], starts + 1)
        )
        return np.stack([starts, ends], 1)

    def _tokenize_words(
        self, doc: Doc, marked_mentions: Mentions | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the token ids, and each word's span of them, which includes its markers."""
        opening_counts, closing_counts = np.zeros((2, len(doc)), int)
        if marked_mentions is not None:
            opening_counts[marked_mentions.starts] = 1
            closing_counts[marked_mentions.ends - 1] = 1
        word_offsets = compute_offsets(opening_counts + 1 + closing_counts)
        words = [f" {self.marker}"] * word_offsets[-1]
        for index, token in zip((word_offsets[:-1] + opening_counts).tolist(), doc, strict=True):
            words[index] = get_spaced_text(token)
        token_ids, subword_offsets = tokenize_words(self.tokenizer, words)
        offsets = subword_offsets[word_offsets]
        return token_ids, np.stack([offsets[:-1], offsets[1:]], 1)


def _locate_mentions(
    tokenized: TokenizedDoc, entities: Sequence[EntityRecord], types: Sequence[str | None]
) -> Mentions:
    """Return the positions of the mentions of `entities` in `tokenized.compact_doc`."""
    kept_indices = tokenized.kept_indices
    rows = [(i, *span) for i, entity in enumerate(entities) for span in sorted(entity.offsets)]
    entity_indices, start_chars, end_chars = np.array(rows, int).reshape(-1, 3).T
    token_chars = tokenized.doc.to_array("IDX").astype(int)
    starts = np.searchsorted(kept_indices, np.searchsorted(token_chars, start_chars, "right") - 1)
    starts = np.minimum(starts, len(kept_indices) - 1)
    ends = np.maximum(np.searchsorted(token_chars[kept_indices], end_chars), starts + 1)
    return Mentions(entity_indices, tokenized.sentence_indices[starts], starts, ends, types)
