"""The labelling config of the Label Studio project that displays the review tasks."""

from collections.abc import Collection, Sequence

from lxml import etree
from lxml.builder import E

from ..data.records import UNTYPED
from ..errors import CastError
from .tasks import Suggestion


def create_label_config(suggestions: Sequence[Suggestion], corpus_labels: Collection[str]) -> str:
    """Return the XML for the tasks of `suggestions`. Label Studio rejects an unlisted entity type.

    corpus_labels: The relation labels to which a reviewer can correct a suggestion.
    """
    entity_types = {
        mention.label or entity.label or UNTYPED
        for suggestion in suggestions
        for entity in suggestion.record.entities or ()
        for mention in entity.mentions
    }
    labels = {*corpus_labels, *(suggestion.relation.label for suggestion in suggestions)}
    choices = [E.Choice(value="accept"), E.Choice(value="reject")]
    type_tags = [_create_type_tag(name) for name in sorted(entity_types or {UNTYPED})]
    view = E.View(
        E.Header(value="$question"),
        E.Choices(*choices, name="verdict", toName="text", showInline="true"),
        E.Labels(*type_tags, name="label", toName="text"),
        E.Relations(*(_create_tag("Relation", label) for label in sorted(labels))),
        E.Text(name="text", value="$text"),
    )
    # Label Studio's parser fails on an XML declaration with an encoding.
    return etree.tostring(view, encoding="unicode", pretty_print=True)


def _create_type_tag(entity_type: str) -> etree._Element:
    """A `Label` displays `$name` as the task field `name`. Its `alias` is stored literally."""
    tag = _create_tag("Label", entity_type)
    if "$" in entity_type:
        tag.set("value", entity_type.replace("$", "\N{FULLWIDTH DOLLAR SIGN}"))
        tag.set("alias", entity_type)
    return tag


def _create_tag(tag_name: str, label: str) -> etree._Element:
    try:
        return E(tag_name, value=label)
    except ValueError:
        raise CastError(
            f"The label {label!r} has a character that XML, and so Label Studio's config, cannot "
            "contain. Rename the label, or write another format."
        ) from None
