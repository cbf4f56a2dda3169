"""A pair model's logits for all rows of a table, and the loss that matches them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ...features.batching import iterate_batches
from ...features.vectors import VectorSource
from ...models.losses import Loss, LossInput, is_additive
from ...util.tensors import copy_to_device


@torch.no_grad()
def compute_logits(pair_model: nn.Module, source: VectorSource, label_count: int) -> np.ndarray:
    """Return (len(source.table), 1 + label_count), the threshold's logit first."""
    table, logits = source.table, np.empty((len(source.table), 1 + label_count), np.float32)
    documents = table.select_with_pairs(np.arange(len(table.documents)))
    for group in table.group_documents(documents, source.device):
        for rows, batch in iterate_batches(source, group):
            logits[rows] = pair_model.eval()(batch).float().cpu().numpy()
    return logits


@dataclass(frozen=True, kw_only=True)
class LogitMatchingLoss:
    """`label_loss` plus `weight` times the mean squared error to a teacher's logits.

    teacher_logits: For each row of the training table. Values that are NaN are ignored.
    columns: The student's logit for each of the teacher's.
    """

    label_loss: Loss
    teacher_logits: np.ndarray
    columns: list[int]
    weight: float

    @property
    def is_additive(self) -> bool:
        return is_additive(self.label_loss)

    def __call__(self, batch: LossInput) -> Tensor:
        targets = copy_to_device(np.array(self.teacher_logits[batch.rows]), batch.logits.device)
        errors = (batch.logits[:, self.columns] - targets).masked_fill(targets.isnan(), 0)
        return self.label_loss(batch) + self.weight * errors.square().mean(1) @ batch.weights
