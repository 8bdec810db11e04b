"""Counting and fetching the encrypted records whose embeddings are near an encrypted query."""

from .context import SearchContext
from .messages import Query, Reply
from .records import Records

__all__ = ["Query", "Records", "Reply", "SearchContext"]
