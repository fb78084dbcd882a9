"""The tools for an operator's author: new, build, check, bench and their like."""
