"""Helpers that know nothing of the domain: arrays, errors, threads, caches, files and progress."""
