"""Expanding the grammar in data/grammar/ to texts with their entities and facts.

A production is `template | head relation tail; ...`. A fact needs both its slots in the text.

    (a|b)          One of the alternatives. `[` and `]` are literal parentheses.
    {C} {C2}       A mention. The letter is its kind in `names.py`; `X` is the section's argument.
    {P+}           A noun phrase around a mention. Its own facts always hold.
    {P~}           A person of the other gender than the first one of the production.
    {P:he/she}     A word by gender.
    <name P>       A production of the section `name`, or of `name KIND`, with the argument `P`.
                   With several arguments, they keep their names.
    <!name P>      The same, but not asserted: its facts do not hold.
    <name P: ...>  The same, with the leading verb replaced by a form of `_inflect_verb`.
    ^              Capitalises the next letter.

A leading verb is `is`, `was`, `has`, or `finite/base[/participle]`.
"""

import random
import re
from dataclasses import dataclass, field

from .names import NameSampler, Referent
from .sections import DATA_DIRECTORY, read_sections, split_facts

type Fact = tuple[Referent, str, Referent]
type Scope = dict[str, Referent]

_ALTERNATIVES = re.compile(r"\(([^()]*)\)")
_REFERENCE = re.compile(
    r"<(?P<unasserted>!?)(?P<section>\w+)(?P<arguments>( \w+)*)(: (?P<form>[^>]+))?>"
    r"|\{(?P<slot>[A-Z]\d?)(?P<opposite>~?)(?P<phrase>\+?)(:(?P<words>[^}]+))?\}"
)
_AUXILIARIES = {  # The base form, the form after a modal verb, and the first person.
    "is": ("be", "be", "am"),
    "was": ("be", "have been", "was"),
    "has": ("have", "have", "have"),
}


@dataclass
class Derivation:
    """`text` has `@` in place of each of `mentions`."""

    text: str = ""
    mentions: list[Referent] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)


class Grammar:
    def __init__(self, names: NameSampler):
        self._names = names
        self._sections = read_sections(*sorted(DATA_DIRECTORY.glob("grammar/*.txt")))

    def derive_text(self, section: str, rng: random.Random) -> Derivation:
        derivation = Derivation()
        text = self._expand_section(section, {}, derivation, rng, is_asserted=True)
        text = re.sub(r" +", " ", text).replace("[", "(").replace("]", ")")
        text = re.sub(r",+(?=[,.?!;]|'s|$)", "", text.strip())
        derivation.text = re.sub(r"\^+(.)", lambda match: match[1].upper(), text)
        return derivation

    def _expand_section(
        self,
        section: str,
        scope: Scope,
        derivation: Derivation,
        rng: random.Random,
        *,
        is_asserted: bool,
        form: str | None = None,
    ) -> str:
        productions = self._sections.get(section) or self._sections[f"{section} {scope['X'].kind}"]
        template, facts = split_facts(rng.choice(productions))
        while _ALTERNATIVES.search(template):
            template = _ALTERNATIVES.sub(lambda match: rng.choice(match[1].split("|")), template)
        inherited_form = form if template.startswith("<") else None
        if not inherited_form:
            template = _inflect_verb(template, form or "VERB")

        def expand_reference(match: re.Match[str]) -> str:
            if match["section"]:
                slots = match["arguments"].split()
                arguments = {slot: self._bind_slot(slot, scope, rng) for slot in slots}
                return self._expand_section(
                    match["section"],
                    {"X": arguments[slots[0]]} if len(slots) == 1 else arguments,
                    derivation,
                    rng,
                    is_asserted=is_asserted and not match["unasserted"],
                    form=match["form"] or inherited_form,
                )
            referent = self._bind_slot(match["slot"], scope, rng, bool(match["opposite"]))
            if match["words"]:
                male, female = match["words"].split("/")
                return female if referent.is_female else male
            if match["phrase"]:
                return self._expand_section(
                    "phrase", {"X": referent}, derivation, rng, is_asserted=True
                )
            derivation.mentions.append(referent)
            return "@"

        text = _REFERENCE.sub(expand_reference, template)
        for head, relation, tail in map(str.split, facts):
            if is_asserted and head in scope and tail in scope:
                derivation.facts.append((scope[head], relation, scope[tail]))
        return text

    def _bind_slot(
        self, slot: str, scope: Scope, rng: random.Random, is_opposite: bool = False
    ) -> Referent:
        if slot not in scope:
            kind = slot[0]
            if kind in "PMF":
                is_female = kind == "F" or (kind == "P" and rng.random() < 0.5)
                # Some couples have the same gender.
                if is_opposite and scope and rng.random() < 0.9:
                    is_female = not next(iter(scope.values())).is_female
                scope[slot] = self._names.draw_person(rng, scope.values(), is_female=is_female)
            else:
                scope[slot] = self._names.draw_referent(kind, rng)
        return scope[slot]


def _inflect_verb(template: str, form: str) -> str:
    """Replace the leading verb of `template`, if it has one, by `form` with its placeholders."""
    verb, space, remainder = template.partition(" ")
    if verb in _AUXILIARIES:
        finite, auxiliary, bare, never = verb, verb, "", f"{verb} never"
        base, modal, first_person = _AUXILIARIES[verb]
    elif re.fullmatch(r"[\w-]+(/[\w-]+)+", verb):
        finite, base, *participles = verb.split("/")
        bare, never = base, f"never {finite}"
        if finite.endswith("s"):
            auxiliary, modal, first_person = "does", base, base
        else:
            auxiliary, modal, first_person = "did", f"have {[finite, *participles][-1]}", finite
    else:
        return template
    forms = {
        "VERB": finite,
        "AUX": auxiliary,
        "BARE": bare,
        "NEVER": never,
        "MODAL": modal,
        "FIRST": first_person,
    }
    return re.sub("|".join(forms), lambda match: forms[match[0]], form) + space + remainder
