"""The HTML view of one trial, or of two side by side, which the report and the viewer share."""
