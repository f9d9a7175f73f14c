"""The hybrid method: its engine, and the integration of variables between firings."""
