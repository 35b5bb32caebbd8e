"""Encoded queries and links, as text. Nothing here makes a request."""
