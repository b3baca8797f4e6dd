"""The best set of sites for a job, without training. No torch. `answer.plan` is the way in."""
