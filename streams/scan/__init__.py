"""How a scan runs the stages: to the end of its input, on all the cores."""
