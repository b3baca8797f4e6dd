# The headline figures: 62-class handwriting, Shakespeare and speech with small models, and Google's traces.
# Local copies of the data are looked for under POWERTRIP_DATA; without one, its official download is used
# and the notebook says so. An interrupted run resumes.
format_version: 1
profile: full
workload: femnist
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
site_counts: [5, 10, 15, 20, 30, 50, 70, 100]
coarse_site_counts: [5, 10, 20, 30, 50] # where the sensitivity studies look for k*
trace_power: google
other_workloads: [shakespeare, speech] # Fig. 14
federation_rounds: 24 # of §4, if the flower extra is installed
language_model: true # in "Sending less", if the llm extra is installed
wide_studies: true # the sensitivity studies are computed, not read from figures/full
