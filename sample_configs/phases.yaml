# Warm up, hold, step down, hold, and cool down.
peak: 1e-3
total: 100_000
phases:
  - {length: 300, from: 1e-5, to: 100%}
  - {until: 40_000}                       # no `to`: hold
  - {length: 1000, to: 52.5%}
  - {until: 80%}
  - {to: 0, shape: one_minus_sqrt}        # the last runs to the total
batch_size: 8
accumulation: 4
workers: 8
sequence_length: 2048
