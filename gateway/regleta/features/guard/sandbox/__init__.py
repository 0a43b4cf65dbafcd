"""Confines a stdio server and its children to the folders of its `sandbox`.

    confinement (what it may reach) -> launcher (has the kernel enforce that, then becomes the server)

`installations` finds what a program needs in order to run, `advice` says what a failed one lacks,
and `exposure` has `regleta check`'s warnings.
"""
