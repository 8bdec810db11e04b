"""Helpers that every part of the package uses, and that use none of them."""
