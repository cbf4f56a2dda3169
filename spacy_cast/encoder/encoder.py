"""The interface of an encoder, and its settings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .precision import Precision


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    """How a transformer is run.

    frozen: Whether it never computes gradients.
    depths: The layers whose outputs are concatenated, as fractions of its depth.
    window, overlap: In subword tokens. `window` includes the two special tokens.
    precision: Of the passes without a gradient.
    """

    frozen: bool = True
    depths: tuple[float, ...] = (1.0,)
    window: int = 512
    overlap: int = 64
    precision: Precision = "auto"

    def extend_to_last_layer(self) -> EncoderSettings:
        """Return the settings with the greatest of `depths` replaced by 1."""
        deepest = max(self.depths)
        return replace(self, depths=tuple(1.0 if d == deepest else d for d in self.depths))


@dataclass(frozen=True, kw_only=True)
class Encoder(ABC):
    """Maps documents of any length to one vector for each token."""

    settings: EncoderSettings

    @property
    @abstractmethod
    def transformer(self) -> Any:
        """The Hugging Face model, for training. Raises `CastError` if none can be trained."""

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """The width of a token vector."""

    @abstractmethod
    def encode_documents(self, token_ids: Sequence[np.ndarray]) -> torch.Tensor:
        """Return (token_count, width) for the `token_ids` of each document, concatenated."""

    @abstractmethod
    def compute_fingerprint(self) -> str:
        """Return a hash of the weights and the vocabulary."""

    @abstractmethod
    def describe_settings(self) -> list[Any]:
        """Return JSON values for all that the vectors depend on besides the fingerprint."""


def freeze_encoder(encoder: Encoder) -> Encoder:
    """Return a copy of `encoder` with `settings.frozen` set. The two share their weights."""
    return replace(encoder, settings=replace(encoder.settings, frozen=True))
