"""Time-to-event statistics: Kaplan-Meier curves, Cox models and permutation tests.

An `outcome` is a table indexed by patient, with the columns `time`, `event` and, optionally,
`stratum`.
"""
