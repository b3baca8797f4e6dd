# For tests: every notebook runs in seconds. The results mean nothing.
format_version: 1
profile: smoke
workload: digits
seeds: [0, 1]
site_count: 12
samples_per_site: 40
held_out_samples: 200
target_accuracy: 0.4
max_rounds: 8
site_counts: [2, 6, 12]
curve_site_counts: [2, 6, 12]
curve_rounds: 4
coarse_site_counts: [3, 8]
other_seeds: [0, 1]
wide_studies: true
federation_rounds: 0
