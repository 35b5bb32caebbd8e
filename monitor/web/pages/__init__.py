"""The pages: each reads what it shows, and hands that to its template."""
