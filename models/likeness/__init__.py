"""Likeness with no watchlist: who writes like an account, and which accounts form crews."""
