"""One optimizer step."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from ..encoder.precision import get_half_dtype
from ..features.batching import build_batch
from ..features.vectors import VectorSource
from ..models.losses import Loss, build_loss_input, is_additive
from ..models.targets import Targets
from ..util.arrays import group_by_length
from .settings import OptimizationSettings

_MICRO_BATCH_SIZE = 256  # In subword tokens.


class OptimizationStep:
    """AdamW with linear warm-up and decay. No operation synchronises with the device.

    network: Has the pair model as "head" and, if it is trainable, the transformer as "encoder".
    document_indices: The documents of `source.table` that the run trains on.
    """

    def __init__(
        self,
        network: nn.ModuleDict,
        source: VectorSource,
        targets: Targets,
        *,
        document_indices: np.ndarray,
        settings: OptimizationSettings,
        loss: Loss,
    ):
        self._pair_model, self._parameters = network["head"], list(network.parameters())
        self._source, self._targets, self._loss, self._settings = source, targets, loss, settings
        self._priors = targets.compute_priors(source.table.get_rows(document_indices))
        groups = _group_parameters(network, settings)
        self.optimizer = torch.optim.AdamW(
            groups, eps=settings.eps, weight_decay=settings.weight_decay, fused=True
        )
        self.step_count = settings.count_steps(len(document_indices))
        self.set_completed_steps(0)
        self._device_type = source.device.type
        self._half_dtype = get_half_dtype(self._device_type) if settings.mixed_precision else None
        self._scaler = torch.amp.GradScaler(enabled=self._half_dtype == torch.float16)
        # A CPU gains no speed from holding the activations of a whole batch.
        self._accumulates = (
            self._device_type == "cpu" and "encoder" in network and is_additive(loss)
        )

    def set_completed_steps(self, completed_count: int) -> None:
        """Continue the learning rate schedule after `completed_count` steps."""
        step_count = self.step_count
        warmup_count = int(step_count * self._settings.warmup)

        def compute_rate_factor(index: int) -> float:
            index += completed_count
            if index < warmup_count:
                return (index + 1) / warmup_count
            return (step_count - index) / (step_count - warmup_count)

        self._scheduler = LambdaLR(self.optimizer, compute_rate_factor)

    def use_autocast(self) -> AbstractContextManager:
        return (
            torch.autocast(self._device_type, self._half_dtype)
            if self._half_dtype
            else nullcontext()
        )

    def __call__(self, rows: np.ndarray, weights: np.ndarray, *, is_sample: bool = False) -> Tensor:
        """Update the weights on `rows` of the table, and return their loss.

        weights: The loss weight of each row.
        is_sample: As for `build_batch`.
        """
        losses = []
        for part in self._split_batch(rows):
            with self.use_autocast():
                logits = self._pair_model(
                    build_batch(self._source, rows[part], is_sample=is_sample)
                ).float()
            loss = self._loss(
                build_loss_input(
                    logits, self._targets, rows[part], weights=weights[part], priors=self._priors
                )
            )
            self._scaler.scale(loss).backward()
            losses.append(loss.detach())
        self._scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self._scheduler.step()
        self.optimizer.zero_grad(set_to_none=False)
        return torch.stack(losses).sum()

    def _split_batch(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the indices into `rows` of each micro-batch."""
        if not self._accumulates:
            return [np.arange(len(rows))]
        table = self._source.table
        row_documents = table.document_indices[rows]
        documents = np.unique(row_documents)
        lengths = [len(table.documents[index].token_ids) for index in documents]
        groups = group_by_length(lengths, _MICRO_BATCH_SIZE)
        return [np.flatnonzero(np.isin(row_documents, documents[group])) for group in groups]


def _group_parameters(
    network: nn.ModuleDict, settings: OptimizationSettings
) -> list[dict[str, Any]]:
    """Return the optimizer's groups: one for each learning rate of the head, then the encoder."""
    factors, by_factor = getattr(network["head"], "learn_rate_factors", {}), defaultdict(list)
    for name, parameter in network["head"].named_parameters():
        by_factor[factors.get(name.partition(".")[0], 1)].append(parameter)
    groups = [{"params": x, "lr": factor * settings.learn_rate} for factor, x in by_factor.items()]
    if "encoder" in network:
        parameters = list(network["encoder"].parameters())
        groups.append({"params": parameters, "lr": settings.encoder_learn_rate})
    return groups


@contextmanager
def use_deterministic_algorithms(device: torch.device) -> Iterator[None]:
    """Make a GPU accumulate gradients in a fixed order inside the block, as a CPU does."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    flags: Any = torch.utils.deterministic
    previous, flags.fill_uninitialized_memory = flags.fill_uninitialized_memory, False
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        flags.fill_uninitialized_memory = previous
