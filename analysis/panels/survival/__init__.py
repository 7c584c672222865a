"""The panels of the Survival page, which relate a variable to a time-to-event outcome."""
