"""params.yaml, presets, plugins and the version pin: all that configures a study."""
