"""Takes an agent's OpenTelemetry spans during a run. Only a suite that sets `traces` imports this package."""
