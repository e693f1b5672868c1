"""Grey-level texture: bin a region's values, count its matrices, and take their statistics."""
