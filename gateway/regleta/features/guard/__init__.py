"""Guards what goes in and what comes out: argument rules, overrides, redaction and long results."""
