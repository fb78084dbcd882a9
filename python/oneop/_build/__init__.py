"""Building a source folder into a library or a wheel."""
