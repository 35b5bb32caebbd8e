"""All that talks to an instance."""
