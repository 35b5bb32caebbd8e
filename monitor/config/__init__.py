"""Settings, from YAML, the environment, .env and secret files."""
