"""The two ways to put a plan on the queue: launch by launch, or as one relay."""
