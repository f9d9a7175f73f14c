"""An approximate method's distance from the exact one, or from itself at half the step."""
