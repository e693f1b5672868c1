"""Self-contained HTML pages, built from saved results."""
