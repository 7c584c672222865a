"""The embedding methods and all other computation in PyTorch. No other package imports torch.

Start at `embedding_method.py`. This file imports nothing, as importing torch takes seconds.
"""
