"""How good each trial's answers are, and which trial to choose."""
