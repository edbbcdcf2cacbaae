"""Which system to use: model against harness, score against cost, and an agent against doing it directly."""
