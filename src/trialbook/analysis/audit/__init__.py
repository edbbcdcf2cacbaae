"""The five questions to ask of any score. This package finds the facts, and `reporting` words them."""
