"""Simulated cohorts with planted neighbourhoods and a planted survival effect."""
