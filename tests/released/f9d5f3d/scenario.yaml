format_version: 1
samples_per_site: 30
held_out_samples: 100
target_accuracy: 0.3
max_rounds: 4
device: cpu
compute_time: 4 s
site_count: 6
update_size: 2 GB
seeds:
- 1
