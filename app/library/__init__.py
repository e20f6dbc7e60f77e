"""The Python library, which `samehand` exports and the commands on files are built on."""
