"""Image analysis as plain functions: preparation, segmentation, kinetics and filters."""
