"""One partition's stored accounts."""
