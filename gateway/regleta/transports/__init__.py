"""The ways in. Each one says who calls and hands the request to the same gateway."""
