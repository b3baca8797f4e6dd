"""The sites, their GPUs and signals, and what a round takes and costs (Eq. 3 to 7). No policy and no torch."""
