# The paper's data sets, models and learning rates, for a GPU. It downloads about 3 GB.
# `powertrip reproduce --profile paper --dry-run` says how long it would take on this computer.
format_version: 1
profile: paper
workload: emnist
model: reference
samples_per_site: null # all of the training set is dealt to the sites
held_out_samples: 5000
max_rounds: 1000 # at a rate of 0.01, five steps a round need far more rounds than the small models do
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
site_counts: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
curve_rounds: 300
coarse_site_counts: [10, 20, 30, 50, 70]
trace_power: google
other_workloads: [shakespeare_gutenberg, speech_commands]
other_seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
other_site_counts: [10, 30, 70]
