"""Files and HTTP."""
