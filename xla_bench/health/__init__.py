"""The checks of `doctor`: what would make a benchmark noisy or a build fail on this machine."""
