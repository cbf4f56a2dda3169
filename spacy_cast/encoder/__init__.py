"""The encoder, a transformer or a spaCy `tok2vec`: from tokens to vectors and attention."""

from ..util.quiet_import import import_quietly

# If torchao is installed, this module imports it, and it logs warnings about its own internals.
import_quietly("transformers.modeling_utils")
