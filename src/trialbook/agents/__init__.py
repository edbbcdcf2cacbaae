"""One file for each kind of agent, and the handle that a trial gives them."""
