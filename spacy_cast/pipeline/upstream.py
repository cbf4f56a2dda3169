"""The components whose output the relation component's `tok2vec` listens to."""

from collections.abc import Sequence
from functools import partial

from spacy.language import Language
from spacy.tokens import Doc
from spacy.ty import ListenedToComponent

from ..encoder.encoder import Encoder, EncoderSettings
from ..encoder.tok2vec import Tok2VecEncoder
from .component import find_component
from .model import get_encoder, get_tok2vec, get_vector_width


def link_upstream_components(nlp: Language) -> list[str]:
    """Return the names of the components that the relation component listens to, in order.

    They include the earlier ones that set sentence boundaries, which a span getter can read.
    The listeners are registered again, since initialising only part of `nlp` removes them.
    """
    component = find_component(nlp)
    names: list[str] = []
    sentence_splitters: list[str] = []
    for name, other in nlp.pipeline[: nlp.pipe_names.index(component.name)]:
        if isinstance(other, ListenedToComponent):
            other.find_listeners(component)
            if component.name in other.listening_components:
                names += [*sentence_splitters, name]
        elif "token.is_sent_start" in nlp.get_pipe_meta(name).assigns:
            sentence_splitters.append(name)
    return list(dict.fromkeys(names))


def run_upstream_components(nlp: Language, docs: Sequence[Doc]) -> Sequence[Doc]:
    """Return `docs` as the relation component's `tok2vec` needs them. `docs` are unchanged."""
    names = link_upstream_components(nlp)
    if not names:
        return docs
    other_names = [name for name in nlp.pipe_names if name not in names]
    return list(nlp.pipe((doc.copy() for doc in docs), disable=other_names))


def build_pipeline_encoder(nlp: Language) -> Encoder:
    """Return the encoder of the initialised relation component, wherever in `nlp` it is."""
    component = find_component(nlp)
    layer = get_tok2vec(component.model)
    if layer is None:
        return get_encoder(component.model)
    names, configs = link_upstream_components(nlp), nlp.config.interpolate()["components"]
    models = (getattr(nlp.get_pipe(name), "model", None) for name in names)
    return Tok2VecEncoder(
        settings=EncoderSettings(frozen=True),
        layer=layer,
        layer_width=get_vector_width(component.model),
        vocab=nlp.vocab,
        run_upstream=partial(run_upstream_components, nlp),
        upstream_models=[model for model in models if model is not None],
        configs=[configs[component.name]["model"]["tok2vec"], *(configs[name] for name in names)],
    )
