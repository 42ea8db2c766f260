"""Adapting the default model to the noise of one robot."""
