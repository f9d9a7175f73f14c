"""The methods that integrate variables between events: `hybrid` and the mean field."""
