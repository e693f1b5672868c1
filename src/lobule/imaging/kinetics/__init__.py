"""Contrast kinetics: enhancement curves, concentration, input functions and compartment models."""
