"""Render result objects for the terminal, a paper or a browser."""
