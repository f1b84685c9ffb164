"""Launch scripts: expansion, control flow, and what cannot be known."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import write

from lrsched_cli import load
from lrsched_cli.formats.shell.statements import read_commands

LAUNCH = "python train.py --lr_scheduler_type linear --max_steps 100"


@pytest.mark.skipif(not shutil.which("bash"), reason="compares with bash")
@pytest.mark.parametrize(
    "script",
    [
        'A="x  y"; show $A "$A" a${A}b \'$A\' "" \\$A',
        'A=(1 "2 3" # note\n 4); A+=(5); show "${A[@]}" ${A[@]} ${A[1]} ${#A[@]} $A',
        'A="--x 1 \\\n  --y 2\n  --z"; A+=" 3"; show $A',
        "A=7; B=-2; show $((A / 2)) $((-A / 2)) $(( (A + 1) * $A % 5 )) $((2 ** A)) $((B * B))",
        'E=; show ${U:-1} ${E:-2} "${E-3}" ${U:+4} ${E:=5} $E ${E:+6} ${1:-7} "$@" ${U:-$E}',
        'N=2; if [ $N -gt 4 ]; then A=1; elif [[ "$N" == 2 && -n $N ]]; then A=2; else A=3; fi; show $A',
        'M=net7; K=et; [[ $M == *"$K"* ]] && A=1; [[ $M == *"9" ]] || B=2; [[ $M != *"7"* ]] || C=3; show $A $B $C',
        'S=7B; case $S in 1B|3B) A=1;; 7*) A=2;; *) A=3;; esac; [ -z "$U" ] && U=4; show $A $U',
        'f() { show "$1" "$@"; }; export A=1; for x in a b; do A=$A$x; done; f $A 2',
        'C="show --k \'{\\"a\\": 1}\'"; eval $C',
        "A=1; while [[ $# -gt 0 ]]; do A=$2; shift; done; show $A $#",
        'A=1; B=2; cd . && show --x="$A $B" "a $A" 2>&1 | cat',
    ],
)
def test_words_equal_those_of_bash(script):
    printed = subprocess.run(
        ["bash", "-c", 'show() { printf "%s\\n" "$@"; }\n' + script], capture_output=True, text=True
    )
    words = next(command.words for command in read_commands(script, Path("a.sh")) if command.words[0] == "show")
    assert words[1:] == printed.stdout.splitlines()


def test_what_is_unknown_matters_only_if_the_schedule_needs_it():
    script = 'OUT=$(mkdir ran)\nif [ -d "$OUT" ]; then MORE="--resume $OUT"; fi\nsource venv/bin/activate\n'
    schedule = load(write("a.sh", f'{script}{LAUNCH} --learning_rate 1 --output_dir $OUT $MORE $EXTRA "$@"\r\n'))
    assert (schedule.lr(50), schedule.batches.per_worker, Path("ran").exists()) == (0.5, True, False)


@pytest.mark.parametrize(
    "ending",
    [
        'C="$C --seed $(( (RANDOM % 9) + 1 ))"; eval $C',
        'C="$C --run_name $(date | tr -d :)"; bash -c "$C"',
        "$C --seed $((1, 2))",
    ],
)
def test_the_text_of_an_unknown_value_is_not_read_as_shell(ending):
    assert load(write("a.sh", f'C="{LAUNCH} --learning_rate 1"\n{ending}')).lr(50) == 0.5


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"{LAUNCH} --learning_rate $(cat lr)", ["--peak"]),
        (f"{LAUNCH} --learning_rate $1", ["--peak"]),
        (f"LR=1 M=a7b K=7\nif [[ $M == *$K* ]]; then LR=2; fi\n{LAUNCH} --learning_rate $LR", ["--peak"]),
        (f"LR=1\nif [ -f x ]; then LR=2; fi\n{LAUNCH} --learning_rate $LR", ["--peak"]),
        (f'A="--bf16"\nif [ -f x ]; then A="$A --warmup_steps 5"; fi\n{LAUNCH} $A', ["--warmup"]),
        (f"source common.sh\n{LAUNCH} $ARGS", ["common.sh", "$ARGS"]),
        (f"for lr in 1 2; do {LAUNCH} --learning_rate $lr; done", ["2 schedules", "--pick", "peak 2"]),
        ("torchrun --nproc_per_node $(nproc) t.py --num_train_epochs 1", ["--workers", "--dataset-size"]),
        ("torchrun --nproc_per_node 8 --nnodes $N t.py --num_train_epochs 1", ["--workers"]),
        ("llamafactory-cli train missing.yaml", ["missing.yaml"]),
        ("megatron sft --lr 1 --train_iters 1", ["Megatron-SWIFT"]),
        (f"source common.sh\n{LAUNCH} --learning_rate ${{LR:-1}}", ["--peak"]),
        (f"{LAUNCH} \\\n# --bf16 \\\n --warmup_steps 5", ["line 3", "cut off"]),
        (f"{LAUNCH}\n --warmup_steps=5", ["line 2", "cut off"]),
        (f"{LAUNCH}\n --warmup_steps=5 --bf16", ["line 2", "cut off"]),
        (f"{LAUNCH} --lr 1", ["lr = '1'"]),
        (
            "#SBATCH -p a\ntorchrun --nnodes ${SLURM_NNODES:-1} --nproc_per_node 8 t.py --num_train_epochs 1",
            ["--workers"],
        ),
        ("echo hello", ["no command"]),
        ("A=x\n" + "A=$A$A\n" * 60 + LAUNCH, ["limit"]),
        ("f() { f; }; f", ["calls itself"]),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_refusals(lrsched, script, words):
    assert lrsched("export", write("a.sh", script)).refused(*words)


@pytest.mark.parametrize(
    ("launcher", "workers"),
    [
        ("torchrun --nnodes=2 --nproc-per-node 4", 8),
        ("python -m torch.distributed.launch --nproc_per_node=2", 2),
        ("accelerate launch --num_processes 3", 3),
        ("accelerate launch --config_file launcher.yaml", 6),
        ("deepspeed --include localhost:0,1,2", 3),
        ("CUDA_VISIBLE_DEVICES=4,5 python", 2),
        ("deepspeed --include a:0,1@b:0,1", 4),
        ("#SBATCH --nodes=4\nsrun torchrun --nnodes ${SLURM_NNODES:-1} --nproc_per_node 8", 32),
        ("NNODES=2 NPROC_PER_NODE=4 python", 8),
        ("accelerate launch --num_processes 8 --parallelism_config_cp_size 2", 4),
        ("torchrun --nproc_per_node 8 $MORE", None),
        ("CUDA_VISIBLE_DEVICES=0,1 deepspeed --exclude localhost:0", None),
        ("deepspeed --hostfile h --num_gpus 8", None),
    ],
)
def test_workers(launcher, workers):
    write("launcher.yaml", "num_processes: 6")
    script = write("a.sh", f"{launcher} train.py --learning_rate 1 --max_steps 5")
    assert load(script).batches.first.workers == workers


@pytest.mark.parametrize(
    "command",
    [
        "python sft.py recipes/a.yaml --max_steps=10",
        "trl sft --config recipes/a.yaml --max_steps 10",
        "accelerate launch --config_file x.yaml sft.py --config_file recipes/a.yaml --max_steps 10",
        "lmf train recipes/a.yaml max_steps=10\nlmf export --finetuning_type lora",
    ],
)
def test_a_script_over_its_config(command):
    write("x.yaml", "num_processes: 2")
    write("recipes/a.yaml", "learning_rate: 1\nmax_steps: 100")
    assert load(write("scripts/a.sh", command)).lr(5) == 0.5


def test_a_deepspeed_file_given_to_the_launcher_wins():
    write("ds.json", '{"scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": "auto"}}}')
    script = write("a.sh", "accelerate launch --deepspeed_config_file ds.json t.py --learning_rate 1 --max_steps 9")
    assert load(script).lr(8) == 1


def test_short_and_shortened_flags():
    trainer = load(write("a.sh", f"{LAUNCH} --gradient_accumulation 4 --per_gpu_train_batch_size 3"))
    timm = load(write("a.sh", "./distributed_train.sh 2 data -b 64 --sched cosine --lr-base 0.1"), dataset_size=999)
    assert (trainer.batches.first.examples, timm.peak) == (12, 0.05)


def test_a_flag_whose_value_names_a_program_hides_no_other_flag():
    script = write("a.sh", "./train --learning_rate 1 --strategy deepspeed --hook a.py --max_steps 10 --output_dir out")
    assert load(script).lr(5) == 0.5


@pytest.mark.parametrize("ending", ["", "\n", "\n\necho --learning_rate 0.25\n"])
def test_a_backslash_before_no_more_words_ends_the_command(lrsched, ending):
    assert lrsched("show --json", write("a.sh", f"{LAUNCH} --learning_rate 0.5 \\{ending}")).json["peak"] == 0.5
