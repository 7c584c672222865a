"""Preview and validate input before a run, and attach further data to an existing study."""
