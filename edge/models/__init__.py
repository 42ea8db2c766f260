"""The shipped INT8 models and error models."""
