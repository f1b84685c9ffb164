#!/bin/bash
# A Megatron-LM launch script, read as it is and never run.
GPUS_PER_NODE=8
STEPS=${STEPS:-100000}

torchrun --nproc_per_node $GPUS_PER_NODE --nnodes 1 pretrain_gpt.py \
    --micro-batch-size 8 \
    --global-batch-size 512 \
    --seq-length 2048 \
    --train-iters $STEPS \
    --lr 3e-4 \
    --min-lr 3e-5 \
    --lr-decay-style cosine \
    --lr-warmup-iters $((STEPS / 50)) \
    --weight-decay 0.1
