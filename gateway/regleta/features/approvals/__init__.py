"""`approve`: a call that matches it waits for an admin's decision."""
