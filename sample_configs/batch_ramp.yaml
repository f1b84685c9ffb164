# The batch doubles twice, and the curve follows the examples, not the updates.
peak: 6e-4
floor: 6e-5
warmup: 500k examples
total: 20M examples
indexed_by: examples
batch_size: 8
workers: 16
batch_changes:
  - {at: 20_000, accumulation: 2}
  - {at: 40_000, accumulation: 4}
