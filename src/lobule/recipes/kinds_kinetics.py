"""Kinds that recipes may name."""

KINDS: dict[str, type] = {}
