"""The REST client: logins, back-off, replies and paging."""
