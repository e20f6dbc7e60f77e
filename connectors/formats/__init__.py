"""Turns decoded input into records, with no I/O. `platforms` declares what each site exports."""
