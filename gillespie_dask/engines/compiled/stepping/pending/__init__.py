"""What is pending on a path: delayed reactions, stays and delayed events."""
