"""What an engine gives for each path or filter."""
