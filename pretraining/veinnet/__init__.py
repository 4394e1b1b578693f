"""The pretraining of veinnet on synthetic vein patterns."""
