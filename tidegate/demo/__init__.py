"""The scenes of `tidegate demo`."""
