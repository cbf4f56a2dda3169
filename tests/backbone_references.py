"""The backbones' equations for one document, transcribed plainly with a loop over every pair.

Each function takes a pair model for its weights, a `DocumentInput`, and its vectors by `Feature`.
"""

import math

import torch
from torch.nn import functional

from spacy_cast import Feature


def compute_max_pool_logits(model, document, vectors):
    entities = [vectors[Feature.TOKENS][rows].amax(0) for rows in _list_entity_tokens(document)]
    return _stack_without_threshold(
        model.output(model.hidden(torch.cat([entities[h], entities[t]])).relu())
        for h, t in document.pairs
    )


def compute_bran_logits(model, document, vectors):
    tokens, entity_tokens = vectors[Feature.TOKENS], _list_entity_tokens(document)
    heads, tails = model.head_mlp(tokens), model.tail_mlp(tokens)
    return _stack_without_threshold(
        torch.stack(
            [
                heads[i] @ model.biaffine @ tails[j] + model.bias
                for i in entity_tokens[h]
                for j in entity_tokens[t]
            ]
        ).logsumexp(0)
        for h, t in document.pairs
    )


def compute_bran_scratch_logits(model, document, vectors):
    embeddings, positions = model.token_embedding.weight, model.position_embedding.weight
    windows = []
    for ids in torch.tensor(document.token_ids).split(len(positions)):
        tokens = embeddings[ids % len(embeddings)] + positions[: len(ids)]
        tokens = tokens * math.sqrt(tokens.shape[1])
        for block in model.blocks:
            query, key, value = block.attention_projection(tokens).relu().chunk(3, 1)
            tokens = block.attention_norm(tokens + _attend(query, key, value, block.head_count))
            inner = functional.pad(block.expansion(tokens).relu(), (0, 0, 2, 2))
            weight, bias = block.convolution.weight, block.convolution.bias
            inner = bias + sum(inner[k : k + len(ids)] @ weight[:, :, k].T for k in range(5))
            tokens = block.output_norm(tokens + block.contraction(inner.relu()))
        windows.append(tokens)
    return compute_bran_logits(model.classifier, document, {Feature.TOKENS: torch.cat(windows)})


def compute_gain_logits(model, document, vectors):
    owners, sentences = document.mention_entity_indices, document.mention_sentence_indices
    mentions, entity_count = range(len(owners)), len(document.entity_types)
    layers = _compute_gain_layers(model, document, model.projection(vectors[Feature.TOKENS]))
    nodes = torch.cat(layers, 1)
    entities = [nodes[:-1][owners == e].mean(0) for e in range(entity_count)]
    last = [layers[-1][:-1][owners == e].mean(0) for e in range(entity_count)]
    edges = {
        (owners[i], owners[j]): model.edge_projection(
            torch.cat([last[owners[i]], last[owners[j]]])
        ).relu()
        for i in mentions
        for j in mentions
        if sentences[i] == sentences[j] and owners[i] != owners[j]
    }
    logits = []
    for h, t in document.pairs:
        head, tail = entities[h], entities[t]
        paths = [
            torch.cat([edges[h, o], edges[o, t], edges[t, o], edges[o, h]])
            for o in range(entity_count)
            if (h, o) in edges and (o, t) in edges
        ]
        paths = torch.stack(paths or [torch.zeros(4 * len(last[0]))])
        pooled = (paths @ model.path_query.weight @ torch.cat([head, tail])).softmax(0) @ paths
        features = [head, tail, (head - tail).abs(), head * tail, nodes[-1]]
        features.append(model.path_projection(pooled).relu())
        logits.append(model.output(model.hidden(torch.cat(features)).relu()))
    return _stack_without_threshold(logits)


def _compute_gain_layers(model, document, tokens):
    """Return the nodes before and after each convolution. The document's node is the last."""
    owners, sentences = document.mention_entity_indices, document.mention_sentence_indices
    types, indices = model.type_embedding.weight, model.index_embedding.weight
    nodes = [
        torch.cat([tokens[start:end].mean(0), types[document.entity_types[e]], indices[e]])
        for (start, end), e in zip(document.mention_token_spans, owners, strict=True)
    ]
    layers = [torch.stack([*nodes, torch.cat([tokens.mean(0), torch.zeros(40)])])]
    adjacency = torch.zeros(3, len(nodes) + 1, len(nodes) + 1)
    for i in range(len(nodes)):
        adjacency[2, i, -1] = adjacency[2, -1, i] = 1
        for j in range(len(nodes)):
            if owners[i] == owners[j] and i != j:
                adjacency[0, i, j] = 1
            if owners[i] != owners[j] and sentences[i] == sentences[j]:
                adjacency[1, i, j] = 1
    adjacency = adjacency / adjacency.sum(2, keepdim=True).clamp(min=1)
    for convolution in model.convolutions:
        self_weight, *weights = convolution.weight.chunk(4, 1)
        messages = sum(adjacency[k] @ layers[-1] @ weights[k].T for k in range(3))
        layers.append((layers[-1] @ self_weight.T + messages + convolution.bias).relu())
    return layers


def compute_docunet_logits(model, document, vectors):
    def apply_block(block, image):
        for layer in block:
            norm = layer.norm
            image = functional.batch_norm(
                layer.convolution(image),
                norm.running_mean,
                norm.running_var,
                norm.weight,
                norm.bias,
            ).relu()
        return image

    def join_upsampled(skipped, image):
        image = functional.interpolate(
            image, skipped.shape[2:], mode="bilinear", align_corners=True
        )
        return torch.cat([skipped, image], 1)

    size, unet = 8 * math.ceil((document.pairs.max() + 1) / 8), model.unet
    table = torch.zeros(1, 3, size, size)
    for (h, t), index in zip(document.pairs, document.context_indices, strict=True):
        table[0, :, h, t] = model.context_projection(vectors[Feature.CONTEXTS][index])
    first = apply_block(unet.down_blocks[0], table)
    second = apply_block(unet.down_blocks[1], functional.max_pool2d(first, 2))
    image = apply_block(unet.down_blocks[2], functional.max_pool2d(second, 2))
    image = apply_block(unet.up_blocks[0], join_upsampled(second, image))
    image = unet.output(apply_block(unet.up_blocks[1], join_upsampled(first, image)))
    entities = vectors[Feature.ENTITIES]
    return _stack_without_threshold(
        _apply_bilinear(model.classifier, entities[h], entities[t], image[0, :, h, t])
        for h, t in document.pairs
    )


def compute_kd_docre_logits(model, document, vectors):
    entities, contexts = vectors[Feature.ENTITIES], vectors[Feature.CONTEXTS]
    pairs = features = torch.stack(
        [
            _apply_bilinear(model.features, entities[h], entities[t], contexts[index])
            for (h, t), index in zip(document.pairs, document.context_indices, strict=True)
        ]
    )
    for layer in model.layers:
        updated = []
        for pair, arguments in zip(pairs, document.pairs, strict=True):
            total = pair
            for axis in (0, 1):
                others = pairs[document.pairs[:, axis] == arguments[axis]]
                query = layer.inputs[axis](pair).chunk(3)[0]
                _, key, value = layer.inputs[axis](others).chunk(3, 1)
                total = total + layer.outputs[axis](_attend(query, key, value, layer.head_count))
            updated.append(layer.norm(layer.feedforward(total)))
        pairs = torch.stack(updated)
    return model.output(features + pairs)


def _apply_bilinear(model, head, tail, context):
    heads = model.head_projection(torch.cat([head, context])).tanh().split(model.block)
    tails = model.tail_projection(torch.cat([tail, context])).tanh().split(model.block)
    return model.bilinear(
        torch.cat([h.outer(t).flatten() for h, t in zip(heads, tails, strict=True)])
    )


def _attend(query, key, value, head_count):
    heads = zip(*(x.chunk(head_count, -1) for x in (query, key, value)), strict=True)
    return torch.cat([(q @ k.T / math.sqrt(k.shape[1])).softmax(-1) @ v for q, k, v in heads], -1)


def _list_entity_tokens(document):
    tokens = [[] for _ in document.entity_types]
    for span, e in zip(document.mention_token_spans, document.mention_entity_indices, strict=True):
        tokens[e] += range(*span)
    return tokens


def _stack_without_threshold(label_logits):
    return torch.stack([torch.cat([torch.zeros(1), logits]) for logits in label_logits])
