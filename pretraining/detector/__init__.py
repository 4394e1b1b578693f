"""Training of the hand detector's networks: python -m pretraining.detector.train VEINDEEP."""
