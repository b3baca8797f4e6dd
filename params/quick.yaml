# The default: 5,000 real MNIST digits, no network, under ten minutes on two cores.
# Every key is explained in docs/parameters.md. A key that is left out has its default.
format_version: 1
profile: quick
workload: digits
seeds: [0, 1, 2, 3]
site_counts: [10, 20, 30, 50, 70, 100] # the fixed k of Fig. 8, among which k* is found
federation_rounds: 0 # §4 shows the longer federation of figures/full: a real one needs the cores to itself
