"""Runs users' functions and programs so that none can stall or outlive its trial."""
