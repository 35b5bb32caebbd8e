"""A module for each page: it reads what the page shows, and hands that to its template."""
