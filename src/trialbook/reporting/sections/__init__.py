"""What each command shows, as sentences and tables. A page words figures and computes none."""
