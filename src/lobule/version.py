"""The version of lobule."""

__version__ = "0.1.0"
