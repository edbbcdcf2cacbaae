"""Model endpoints: their wire formats, retries, usage, prices and limits."""
