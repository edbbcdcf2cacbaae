"""The formats in which vendors take requests and give replies, with one module for each API."""
