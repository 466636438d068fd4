"""What the families' CPU variants share."""
