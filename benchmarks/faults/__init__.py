"""The parts of the soak, and of the checks of partitions, the container and x86-64."""
