"""Each module here is a suite, with one function: `run(bench) -> Report`."""
