# A Hugging Face Trainer config, read as it is.
# It has a common mistake, which `lrsched show` finds: `constant` ignores the warmup.
model_name_or_path: Qwen/Qwen2.5-0.5B
output_dir: out
learning_rate: 2.0e-4
lr_scheduler_type: constant
warmup_steps: 100
max_steps: 2000
per_device_train_batch_size: 4
gradient_accumulation_steps: 4
