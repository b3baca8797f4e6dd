# What `powertrip federate` starts from: a few sites, and rounds short enough to watch.
format_version: 1
site_count: 6
near_share: 0.67
update_size: 20 MB
compute_time: 0.25 s # for 5 steps at full power
local_steps: 20
seeds: [0]
