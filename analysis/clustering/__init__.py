"""Clustering on the CPU: k-means, Leiden, the choice of k and the reliability of clusters.

The k sweep of a run uses the PyTorch k-means in `models/kmeans.py`, which the server cannot import.
"""
