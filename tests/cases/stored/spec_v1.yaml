peak: 1
total: 80
decay: linear
batch_size: 1
indexed_by: examples
batch_changes: [{at: 60, workers: 2}]
total_changes: [{at: 75, total: 90}]
