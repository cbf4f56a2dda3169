"""A transformer that encodes token sequences of any length."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from spacy_transformers.layers import TransformerModel
from torch.utils.checkpoint import checkpoint

from ..util.arrays import compute_offsets, group_by_length
from ..util.processes import limit_threads_after_fork
from .attention import AttentionQuery, run_transformer, sum_attention_rows
from .encoder import Encoder
from .loading import compute_encoder_fingerprint
from .precision import get_inference_dtype, has_int8_weights, use_inference_dtype
from .windows import Window, merge_windows, split_into_windows

# In subword tokens. A CPU gains nothing from larger batches, and loses time to their padding.
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 512, 16384
# Windows are padded to a multiple of this, which limits the number of compiled kernels. On a CPU
# that is all the padding, so that rounding does not depend on the rest of the batch.
_LENGTH_MULTIPLE = 16
_SHORT_LENGTH_MULTIPLE, _MAX_SHORT_LENGTH = 4, 128  # On a CPU, which would lose a fifth to padding.
_CALIBRATION_LENGTH = 48
_IGNORED_CONFIG_KEYS = ("_name_or_path", "transformers_version", "dtype", "architectures")


@dataclass(frozen=True, kw_only=True)
class TransformerEncoder(Encoder):
    """Encodes subword tokens with the model in `layer`, as `loading.py` prepares it."""

    layer: TransformerModel

    @property
    def transformer(self) -> Any:
        return self.layer.transformer

    @property
    def tokenizer(self) -> Any:
        return self.layer.tokenizer

    @property
    def device(self) -> torch.device:
        return self.transformer.device

    @property
    def width(self) -> int:
        return self.transformer.config.hidden_size * len(self.settings.depths)

    @property
    def inference_dtype(self) -> torch.dtype:
        return get_inference_dtype(self.settings.precision, self.device.type)

    @property
    def window_size(self) -> int:
        """`settings.window`, limited to the length that the transformer supports."""
        # RoBERTa's position table starts after its padding index.
        reserved = getattr(getattr(self.transformer, "embeddings", None), "padding_idx", -1) + 1
        return min(self.settings.window, self.transformer.config.max_position_embeddings - reserved)

    @property
    def layer_numbers(self) -> list[int]:
        """The layers that `settings.depths` selects, from 1."""
        layer_count = self.transformer.config.num_hidden_layers
        return [max(1, round(d * layer_count)) for d in self.settings.depths]

    def encode_documents(self, token_ids: Sequence[np.ndarray]) -> torch.Tensor:
        lengths = list(map(len, token_ids))
        windows = self.encode_windows(np.concatenate(token_ids), self.get_window_ranges(lengths))
        return merge_windows(windows)[0][: sum(lengths)]

    def compute_fingerprint(self) -> str:
        return compute_encoder_fingerprint(self.transformer, self.tokenizer)

    def describe_settings(self) -> list[Any]:
        config = self.transformer.config.to_dict()
        return [
            {key: value for key, value in config.items() if key not in _IGNORED_CONFIG_KEYS},
            [self.settings.depths, self.window_size, self.settings.overlap],
            [self.tokenizer.cls_token_id, self.tokenizer.sep_token_id],
            [str(self.inference_dtype), self.device.type],
        ]

    def get_window_ranges(self, document_lengths: Sequence[int]) -> list[tuple[int, int]]:
        """Return the token ranges of the windows of concatenated documents. None spans two."""
        size = self.window_size - 2
        overlap = min(self.settings.overlap, size // 2)
        offsets = compute_offsets(document_lengths)[:-1].tolist()
        return [
            (offset + start, offset + end)
            for offset, length in zip(offsets, document_lengths, strict=True)
            for start, end in split_into_windows(length, size, overlap)
        ]

    def encode_windows(
        self,
        token_ids: np.ndarray,
        window_ranges: Sequence[tuple[int, int]],
        attention_queries: Sequence[AttentionQuery] | None = None,
    ) -> list[Window]:
        """Return the encoded windows, in order.

        token_ids: (token_count,) subword tokens, without special tokens.
        window_ranges: From `get_window_ranges`.
        attention_queries: For each window, the attention rows to return.
        """
        limit_threads_after_fork()
        if self.settings.frozen and self.transformer.training:
            self.transformer.eval()
        needs_gradient = torch.is_grad_enabled() and not self.settings.frozen
        is_cpu, max_length = self.device.type == "cpu", self.window_size
        batch_size = _CPU_BATCH_SIZE if is_cpu else _GPU_BATCH_SIZE
        lengths = [end - start + 2 for start, end in window_ranges]
        padded = [min(_round_up_length(length, is_cpu=is_cpu), max_length) for length in lengths]
        run = run_transformer
        if needs_gradient and sum(padded) > batch_size:
            # The backward pass recomputes each batch, so that memory holds one at a time.
            run = partial(checkpoint, run_transformer, use_reentrant=False)
        precision = use_inference_dtype(self.inference_dtype, self.device.type)
        windows = []
        with torch.set_grad_enabled(needs_gradient), nullcontext() if needs_gradient else precision:
            if not needs_gradient and self.inference_dtype == torch.int8:
                self._calibrate_int8_weights()
            for batch in group_by_length(padded, batch_size, same_length=is_cpu):
                sequences = [token_ids[slice(*window_ranges[index])] for index in batch]
                padded_ids, mask = self._pad_sequences(sequences, padded[batch[-1]])
                vectors, attention = run(
                    self.transformer,
                    padded_ids,
                    mask,
                    self.layer_numbers,
                    attention_queries is not None,
                )
                sums: Sequence[torch.Tensor | None] = [None] * len(batch)
                if attention_queries is not None:
                    queries = [attention_queries[index] for index in batch]
                    sums = sum_attention_rows(attention, queries, vectors.device)
                for index, output, row_sums in zip(
                    batch, vectors.float().unbind(), sums, strict=True
                ):
                    windows.append(Window(*window_ranges[index], output, row_sums))
        return sorted(windows, key=lambda window: window.start)

    def _calibrate_int8_weights(self) -> None:
        """Run fixed tokens from the whole vocabulary first, so that no text affects another."""
        if not has_int8_weights(self.transformer):
            length = min(_CALIBRATION_LENGTH, self.window_size)
            token_ids = np.linspace(0, self.tokenizer.vocab_size, length, dtype=int)[1:-1]
            inputs = self._pad_sequences([token_ids], length)
            run_transformer(self.transformer, *inputs, self.layer_numbers, needs_attention=True)

    def _pad_sequences(
        self, sequences: Sequence[np.ndarray], padded_length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        cls_id, sep_id = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        lengths = np.array([len(sequence) + 2 for sequence in sequences])
        # Not the padding token: its vector can be all zeros, which is NaN after a layer norm
        # whose epsilon is 0.
        token_ids = np.full((len(sequences), padded_length), sep_id)
        mask = np.arange(padded_length) < lengths[:, None]
        parts = [part for sequence in sequences for part in ([cls_id], sequence, [sep_id])]
        token_ids[mask] = np.concatenate(parts)
        return token_ids, mask.astype(np.int64)


def _round_up_length(length: int, *, is_cpu: bool) -> int:
    is_short = is_cpu and length <= _MAX_SHORT_LENGTH
    return length + -length % (_SHORT_LENGTH_MULTIPLE if is_short else _LENGTH_MULTIPLE)
