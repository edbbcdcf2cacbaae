"""How an agent that runs in the built-in tool loop is written."""

from trialbook.suite.endpoints import CalledEndpointSpec


class LoopAgentSpec(CalledEndpointSpec):
    """A model in the built-in tool loop."""
