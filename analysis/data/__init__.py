"""The data model: cohorts, images, clinical tables, endpoints and their provenance."""
