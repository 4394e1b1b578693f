"""Hand detection: decode an image file, then locate the hand in it or reject it with a reason."""
