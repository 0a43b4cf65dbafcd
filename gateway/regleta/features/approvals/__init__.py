"""`approve`: a call that matches it waits for the decision of an admin, or of one who `approves` it."""
