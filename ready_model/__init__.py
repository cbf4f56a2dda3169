"""The training data of the ready model, and its behavioural benchmark. See docs/ready-model.md."""
