"""Learning from sampled or logged steps, without the model."""
