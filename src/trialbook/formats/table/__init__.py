"""Trial tables and label tables, as people and programs write them."""
