"""Settings, options, defaults and limits, as validated records and constants."""
