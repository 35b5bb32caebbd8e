"""What the daemon serves: metrics, health and pages."""
