"""Sends the model calls of a Python agent through the gateway, whatever client makes them."""
