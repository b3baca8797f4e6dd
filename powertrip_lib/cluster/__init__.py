"""Inside one site: how GPUs turn power into training, and how a cluster shares them. No torch."""
