"""The kinds of agent, with one file for each. `base` has the protocol that they follow."""
