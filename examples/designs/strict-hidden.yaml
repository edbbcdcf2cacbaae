value: gated-reward
repeats: worst
weighting: domain
split: hidden
