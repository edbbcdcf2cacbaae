#!/bin/bash
# Half of the reward for each file.
rewards=(0 0.5 1)
right=0
[[ $(cat /app/late.txt) == $'998\n1107\n1150' ]] && right=$((right + 1))
[[ $(cat /app/open.txt) == $'987\n1215' ]] && right=$((right + 1))
echo "${rewards[right]}" >/logs/verifier/reward.txt
