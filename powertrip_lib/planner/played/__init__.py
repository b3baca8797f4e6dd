"""A plan under changing power, prices and carbon: the job, played along the calendar."""
