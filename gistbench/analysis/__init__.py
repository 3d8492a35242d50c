"""What the stored evidence says about the models."""
