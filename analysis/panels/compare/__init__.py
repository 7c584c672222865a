"""The panels of the Compare page, which test features between two groups of patients."""
