"""Checks that turn what an agent did into verdicts."""
