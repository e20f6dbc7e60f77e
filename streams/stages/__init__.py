"""The stages that a post passes through, one to a file."""
