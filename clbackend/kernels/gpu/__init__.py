"""What the families' GPU variants share."""
