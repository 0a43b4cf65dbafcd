"""The staff as an HR backend keeps it, reached over its REST API."""
