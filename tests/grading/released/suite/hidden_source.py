import sys

sys.exit("total" not in sys.stdin.read())
