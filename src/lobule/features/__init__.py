"""Feature families, and the sources that they measure."""
