"""A curve's noise beyond its quoted errors: jitter, and an Ornstein–Uhlenbeck process."""
