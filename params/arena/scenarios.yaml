# The arena's seven scenarios, as changes to the defaults. They were fixed before any policy was tuned.
# Policies are tuned on seeds 100 and up, and reported on seeds 0 to 9.
format_version: 1
digits_2s: {workload: digits, compute_time: 2 s}
digits_8s: {workload: digits, compute_time: 8 s}
femnist_2s: {workload: femnist, compute_time: 2 s}
femnist_8s: {workload: femnist, compute_time: 8 s}
mild_skew: {workload: digits, dirichlet_alpha: 0.5}
shifting_power: {workload: digits, power: shifting, shift_time: 60 s}
iid: {workload: femnist, split: iid}
