"""Models × harnesses × efforts."""

from trialbook.suite.values import Spec


class MatrixSpec(Spec):
    """Each cell becomes a system."""
