"""DocuNet (Zhang et al. 2021): a U-Net over the table of contexts, before ATLOP's classifier."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import torch
from spacy.util import registry
from torch import Tensor, nn
from torch.nn import functional

from ..features.inputs import Feature, PairBatch
from ..features.tiles import Tile, build_tiles
from .base import INITIAL_LABEL_BIAS, HeadShape, PairModel, PairModelBuilder, prepend_zero_threshold
from .bilinear import BilinearHead
from .parameters import check_multiple, check_positive

_INPUT_CHANNEL_COUNT = 3
# A table is padded to a multiple of this. Batch normalisation needs two cells at a quarter of it.
_SIZE_MULTIPLE = 8

type _Images = list[Tensor]  # (table_count, channel_count, size, size) for each size of table.


@registry.misc("spacy_cast.DocuNetHead.v1")
def build_docunet_head(hidden: int = 768, block: int = 64, channels: int = 256) -> PairModelBuilder:
    """hidden, block: As for `spacy_cast.BilinearHead.v1`.

    channels: Of the U-Net's first level, and of its output.
    """
    check_multiple("hidden", hidden, "block", block)
    check_positive(channels=channels)
    return partial(DocuNetHead, hidden=hidden, block=block, channel_count=channels)


class DocuNetHead(PairModel):
    """Replaces each pair's context by its cell in the U-Net's output."""

    required_features = frozenset({Feature.ENTITIES, Feature.CONTEXTS, Feature.PAIR_TABLE})
    learn_rate_factors = {"context_projection": 4.0, "unet": 4.0}

    def __init__(self, shape: HeadShape, *, hidden: int, block: int, channel_count: int):
        super().__init__()
        self.context_projection = nn.Linear(shape.width, _INPUT_CHANNEL_COUNT)
        self.unet = _UNet(channel_count)
        self.classifier = BilinearHead(
            shape,
            hidden=hidden,
            block=block,
            context_width=channel_count,
            output_width=shape.n_labels,
        )
        nn.init.constant_(self.classifier.bilinear.bias, INITIAL_LABEL_BIAS)

    def forward(self, batch: PairBatch) -> Tensor:
        assert batch.table_indices is not None
        inputs = self.context_projection(batch.contexts).index_select(0, batch.context_indices)
        tiles_by_size = defaultdict(list)
        for tile in build_tiles(batch.table_indices, inputs.device):
            tiles_by_size[tile.shape[0] + -tile.shape[0] % _SIZE_MULTIPLE].append(tile)
        outputs = self.unet(
            [
                torch.stack([_build_image(inputs, tile, size) for tile in tiles])
                for size, tiles in tiles_by_size.items()
            ]
        )
        tiles = [tile for group in tiles_by_size.values() for tile in group]
        images = [image for group in outputs for image in group]
        contexts = torch.cat(list(map(_select_cells, images, tiles, strict=True)))
        context_indices = torch.cat([tile.rows for tile in tiles]).argsort()
        batch = replace(batch, contexts=contexts, context_indices=context_indices)
        return prepend_zero_threshold(self.classifier(batch))


def _build_image(values: Tensor, tile: Tile, size: int) -> Tensor:
    """Return (channel_count, size, size) with the `values` of the pairs of `tile`, and zeros."""
    cells = values.new_zeros(tile.shape.numel(), values.shape[1])
    cells = cells.index_copy(0, tile.cells, values.index_select(0, tile.rows))
    return functional.pad(cells.T.unflatten(1, tile.shape), [0, size - tile.shape[0]] * 2)


def _select_cells(image: Tensor, tile: Tile) -> Tensor:
    """Return (pair_count, channel_count): the inverse of `_build_image`."""
    return image[:, : tile.shape[0], : tile.shape[1]].flatten(1).index_select(1, tile.cells).T


class _UNet(nn.Module):
    """Downsamples twice by max pooling, and upsamples twice with skip connections."""

    def __init__(self, width: int):
        super().__init__()
        half_width = -(-width // 2)
        down = (_INPUT_CHANNEL_COUNT, width), (width, 2 * width), (2 * width, 2 * width)
        self.down_blocks = nn.ModuleList(_build_block(*widths) for widths in down)
        self.up_blocks = nn.ModuleList(
            [_build_block(4 * width, width), _build_block(2 * width, half_width)]
        )
        self.output = nn.Conv2d(half_width, width, 1)

    def forward(self, images: _Images) -> _Images:
        first_block, *down_blocks = self.down_blocks
        images, skip_connections = first_block(images), []
        for block in down_blocks:
            skip_connections.append(images)
            images = block([functional.max_pool2d(x, 2) for x in images])
        upsample = partial(
            functional.interpolate, scale_factor=2, mode="bilinear", align_corners=True
        )
        for block, skipped in zip(self.up_blocks, reversed(skip_connections), strict=True):
            pairs = zip(skipped, map(upsample, images), strict=True)
            images = block([torch.cat(pair, 1) for pair in pairs])
        return list(map(self.output, images))


def _build_block(input_width: int, width: int) -> nn.Module:
    return nn.Sequential(_Convolution(input_width, width), _Convolution(width, width))


class _Convolution(nn.Module):
    """A 3 × 3 convolution, batch normalisation over the tables of all sizes, and a ReLU."""

    def __init__(self, input_width: int, width: int):
        super().__init__()
        self.convolution = nn.Conv2d(input_width, width, 3, padding=1)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, images: _Images) -> _Images:
        outputs = [self.convolution(x).permute(0, 2, 3, 1) for x in images]
        cells = self.norm(torch.cat([x.flatten(0, 2) for x in outputs])).relu()
        parts = cells.split([x.shape[:3].numel() for x in outputs])
        return [part.view_as(x).permute(0, 3, 1, 2) for part, x in zip(parts, outputs, strict=True)]
