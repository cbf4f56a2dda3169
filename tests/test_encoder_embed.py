"""`spacy_cast.EncoderEmbed.v1`, which saved copies of the ready model of release 0.1.0 name."""

import numpy as np
import spacy
from spacy.training import Example

from .util import TEXT


def test_a_saved_pipeline_gives_the_same_vectors(encoder, tmp_path):
    embed = {
        "@architectures": "spacy_cast.EncoderEmbed.v1",
        "width": 16,
        "name": str(encoder),
        "revision": "main",
        "embed": {
            "@architectures": "spacy.MultiHashEmbed.v2",
            "width": 16,
            "attrs": ["SHAPE"],
            "rows": [50],
            "include_static_vectors": False,
        },
    }
    nlp = spacy.blank("en")
    nlp.add_pipe("tok2vec", config={"model": embed})
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc(TEXT), {})])
    nlp.to_disk(tmp_path)
    np.testing.assert_allclose(spacy.load(tmp_path)(TEXT).tensor, nlp(TEXT).tensor)
    # The two words have one shape, so only the encoder distinguishes them.
    assert not np.allclose(nlp("born").tensor, nlp("lives").tensor)
