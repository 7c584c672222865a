"""Marker preprocessing: filtering, transforms, standardisation, PCA and batch correction."""
