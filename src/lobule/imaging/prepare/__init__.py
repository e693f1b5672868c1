"""Corrections of the images before they are measured."""
