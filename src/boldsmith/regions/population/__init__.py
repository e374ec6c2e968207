"""The population model: who a new person is, as far as that holds for a whole scan."""
