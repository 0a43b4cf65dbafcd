"""A staff directory, filled from the export that an HR team already has."""
