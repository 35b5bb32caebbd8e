"""HTTP requests, with their certificates and proxies."""
