"""What the paper's notebooks share: their parameters, their records and outputs, and the scorecard."""
