"""How each kind of sensitive value is recognised. `detectors` puts them together."""
