"""The table, library files and signatures. This imports no runtime, no host and no builder."""
