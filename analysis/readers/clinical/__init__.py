"""Read clinical tables and slide sheets, and match them to the patients and slides of the cells."""
