"""The part of kfleet that needs PyTorch: build inputs, run them, and report what was seen."""
