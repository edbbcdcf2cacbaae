"""An example of a trialbook plug-in."""
