"""What several hosts share."""
