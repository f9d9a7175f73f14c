"""The method of nodes: its engine and its kernel."""
