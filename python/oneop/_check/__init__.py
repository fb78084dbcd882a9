"""Checking and timing a library's operators, with PyTorch as the oracle."""
