"""CellLENS: cell populations from each cell's expression, neighbours and image patch.

Start at `estimator.py`, which runs the stages in order.
"""
