"""Steps that prepare images before they are measured."""
