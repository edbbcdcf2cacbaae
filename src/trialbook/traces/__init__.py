"""Turns OpenTelemetry spans into steps and messages, for a running trial and for files of traces alike."""
