"""The pure core: findings become alerts, and alerts owe notices."""
