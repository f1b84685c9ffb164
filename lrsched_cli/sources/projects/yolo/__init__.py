"""What `models/ultralytics.model` needs in order to hand a script's `train()` to the framework's module."""
