"""Sites, their power over time, and what a round costs (Eq. 3 to 7). No policy and no torch."""
