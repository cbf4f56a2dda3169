"""Comparing names as sequences of words, whatever the tokenizer and the spacing."""

import unicodedata
from collections.abc import Collection, Iterator

import regex

# A run of cased letters, a run of digits, or any other visible character except an underscore.
_WORD = regex.compile(r"[\p{Cased_Letter}\p{Mark}]+|\d+|(?![\s_\p{Format}])\X")
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2012\u2013\u2212", "''\"\"----")


def find_words(text: str) -> Iterator[regex.Match[str]]:
    return _WORD.finditer(text)


def normalize_word(word: str) -> str:
    """Return `word` in NFKC, with ASCII quotation marks and hyphens. Its case is kept."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFKC", word).replace(" ", "").translate(_ASCII_PUNCTUATION)


def normalize_name(name: str) -> str:
    """Return the normalised words of `name`, separated by spaces, without a final full stop."""
    return " ".join(map(normalize_word, _WORD.findall(name))).removesuffix(" .")


def count_content_words(name: str, stop_words: Collection[str]) -> int:
    """Return the number of words in the normalised `name` that are not stop words or symbols."""
    return sum(
        1 for word in name.casefold().split() if word[0].isalnum() and word not in stop_words
    )
