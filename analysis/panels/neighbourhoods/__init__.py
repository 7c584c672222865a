"""The panels of the Neighbourhoods page: what each neighbourhood contains, and how stable it is."""
