"""The ridge matcher aligns fields of vein orientation elastically, and scores the significance of their correlation."""
