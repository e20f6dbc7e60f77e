"""Old names, until their last user has switched."""

from samehand.operations.read_only import open_read_only as open_to_read

__all__ = ["open_to_read"]
