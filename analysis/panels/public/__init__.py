"""The public forms of panels, for reports and links without patient-level data.

`registry.build_public_panel` builds a panel and applies its redaction: a function that removes
small groups and admits the counts that are safe to print. All other counts are then masked.
"""
