"""What the models' simulations and theoretical checks share."""
