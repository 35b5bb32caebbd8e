"""A seeded model of the platform's event processing, which keeps an instance's tables true as time passes."""
