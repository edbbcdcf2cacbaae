"""How the sandbox's settings are written."""

from trialbook.suite.values import Spec


class SandboxSpec(Spec):
    """How commands are confined."""


Sandboxing = SandboxSpec
