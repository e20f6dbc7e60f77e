"""`similar` and `crews` over the accounts that the service holds."""
