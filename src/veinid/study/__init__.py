"""Create a study, and upgrade it to the installed release."""
