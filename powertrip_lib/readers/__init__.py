"""Users' files into clean values. No torch."""
