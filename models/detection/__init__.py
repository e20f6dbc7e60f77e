"""The fitted detector: it prefilters posts, verifies accounts and explains its matches."""
