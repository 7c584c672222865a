"""Geometry within slides: Ward clustering into bags, adjacency graphs and spatial smoothing."""
