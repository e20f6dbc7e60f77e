"""`python -m samehand`."""

from samehand.cli import main

main()
