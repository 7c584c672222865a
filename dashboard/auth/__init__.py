"""Accounts, roles, share links and the audit log of a team server, and the checks on requests.

The data is stored in one SQLite database beside the studies, never inside a study.
"""
