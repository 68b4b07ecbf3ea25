"""Strings to features: scikit-learn transformers over lists of strings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unconfound.text.dictionary import Dictionary
    from unconfound.text.style import Style
    from unconfound.text.topics import Topics
    from unconfound.text.transformer import Transformer
    from unconfound.text.word_vectors import WordVectors
    from unconfound.text.words import Words

__all__ = ["Dictionary", "Style", "Topics", "Transformer", "WordVectors", "Words"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'unconfound.text' has no attribute {name!r}")
    module = "word_vectors" if name == "WordVectors" else name.lower()
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__
