"""Why a queue is behind: what changed, compared with its calm hours. It knows nothing of alerts."""
