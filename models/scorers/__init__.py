"""The river classifiers that score windows of posts, and the sparse algebra under them."""
