"""The records that are stored or sent between processes."""
