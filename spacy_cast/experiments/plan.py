"""The plan of a comparison: the overrides of each method and backbone, and the published scores."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..errors import CastError
from ..util.text_io import read_yaml

type Overrides = dict[str, Any]
type PublishedScores = dict[str, dict[str, float]]  # Test F1, by column title and method.

_SEPARATOR = "+"


class _CorpusPlan(BaseModel, extra="forbid"):
    all: Overrides = {}
    methods: dict[str, Overrides] = {}
    published: PublishedScores = {}


class _Plan(BaseModel, extra="forbid"):
    methods: dict[str, Overrides]
    backbones: dict[str, Overrides] = {}
    corpora: dict[str, _CorpusPlan] = {}


class Variant(NamedTuple):
    title: str
    directory_name: str
    overrides: Overrides


def read_plan(
    path: Path, corpus: str | None, methods: Sequence[str], betas: Sequence[float]
) -> tuple[list[Variant], PublishedScores]:
    """Return the variants to run on `corpus`, and its published scores.

    methods: Each is a method, a backbone or METHOD+BACKBONE, in any case. A backbone alone is
        trained without rounds. Empty means each method and each backbone alone.
    betas: Values for further variants of CAST.
    """
    plan = read_yaml(path, _Plan)
    corpus_plan = plan.corpora.get(corpus or "", _CorpusPlan())

    def build_variant(requested: str) -> Variant:
        method, backbone = _parse_name(requested, plan, path)
        overrides = plan.backbones.get(backbone, {}) | corpus_plan.all
        overrides |= corpus_plan.methods.get(backbone, {})
        overrides |= plan.methods.get(method, {"cast.rounds": 0})
        overrides |= corpus_plan.methods.get(method, {})
        name = _SEPARATOR.join(filter(None, (method, backbone)))
        return Variant(name, name, overrides)

    variants = [build_variant(name) for name in methods or [*plan.methods, *plan.backbones]]
    for beta in betas:
        name, _, overrides = build_variant("cast")
        overrides |= {"cast.resampler.beta": beta}
        variants.append(Variant(f"{name}, β = {beta:g}", f"{name}-beta{beta:g}", overrides))
    return variants, corpus_plan.published


def _parse_name(requested: str, plan: _Plan, path: Path) -> tuple[str, str]:
    """Return the method and the backbone as `plan` spells them. One of them can be empty."""
    names = {name.lower(): ("", name) for name in plan.backbones}
    for method, backbone in product(plan.methods, plan.backbones):
        names[f"{method}{_SEPARATOR}{backbone}".lower()] = method, backbone
    names |= {name.lower(): (name, "") for name in plan.methods}
    if requested.lower() not in names:
        message = f"{path} has no method {requested!r}. Choose from: {', '.join(plan.methods)}."
        if plan.backbones:
            message += (
                f" Its backbones, alone or as METHOD{_SEPARATOR}BACKBONE, are: "
                f"{', '.join(plan.backbones)}."
            )
        raise CastError(message)
    return names[requested.lower()]
