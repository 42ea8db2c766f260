"""Host-side tools: simulate, fit, quantize and evaluate."""
