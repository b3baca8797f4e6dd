# Four scenarios in which DiLoCo pre-trains a GPT on one shared text: steady and changing power, small and large updates.
# They were fixed before tempo was tuned on them. `powertrip arena --language` races in these.
format_version: 1
gpt_steady_small: {workload: gpt, builtin_text: shakespeare, algorithm: diloco, max_rounds: 150,
                   site_count: 16, update_size: 1.5 GB}
gpt_shifting_small: {workload: gpt, builtin_text: shakespeare, algorithm: diloco, max_rounds: 150,
                     site_count: 24, update_size: 300 MB, power: shifting, shift_time: 60 s}
gpt_shifting_large: {workload: gpt, builtin_text: shakespeare, algorithm: diloco, max_rounds: 150,
                     site_count: 16, update_size: 14 GB, power: shifting, shift_time: 5 min}
gpt_table_large: {workload: gpt, builtin_text: shakespeare, algorithm: diloco, max_rounds: 150,
                  sites_file: traces/example_sites.csv, update_size: 140 GB}
