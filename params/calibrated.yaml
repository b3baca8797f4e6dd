# The paper's own world, as nearly as two cores allow: fitted to the hours that it reports without PowerTrip, on seeds
# 100 to 107, and frozen before any PowerTrip policy ran in it. docs/paper.md has the method; params/worlds has others.
format_version: 1
profile: calibrated
workload: femnist
round_time: mean_power
dirichlet_alpha: 0.006
local_steps: 1
max_rounds: 400
compute_time: 117 s # of five steps, so 23.4 s a round at full power
bandwidth: 2.57 Gbit/s
distance_skew: 2
# These seeds judge, and were fixed before any of them ran. k* is found on seeds 10 to 19.
seeds: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39,
        40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59]
site_counts: [25, 40, 55, 70, 100]
curve_site_counts: [10, 50, 100]
curve_rounds: 80
trace_power: google
coarse_site_counts: [40, 55, 70, 100] # where k* is looked for in the other worlds
other_workloads: [shakespeare, speech] # Fig. 14
other_seeds: [20, 21, 22, 23, 24, 25]
sections: ["5.2", "5.3", "5.4", "7.1", "7.3"] # Figs. 6 to 14, the scorecard, and the worlds
shifting_study: false
world_studies: true
