"""The veinid command."""
