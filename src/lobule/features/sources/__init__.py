"""Intermediate results that families share: images, maps and regions."""
