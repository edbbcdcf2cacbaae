"""How far each judge can be trusted."""
