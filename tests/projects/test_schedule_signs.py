"""A launch script whose code cannot be followed goes by its flags only if the code shows no schedule of its own."""

from pathlib import Path

import pytest
from library_scripts import rates


def project(code, imports="import helpers.run", place="helpers/deep.py"):
    files = {
        "run.sh": "python train.py --output_dir o --per_device_train_batch_size 2 --learning_rate 4 --max_steps 4\n",
        "train.py": f"import toy\n{imports}\ntoy.main()\n",
        "helpers/run.py": "from . import deep\n",
        place: f"def change(trainer, args, group):\n    {code}\n",
    }
    Path("helpers").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    return "run.sh"


@pytest.mark.parametrize(
    "code",
    [
        "trainer.optimizer.param_groups[0]['lr'] -= 0.1",
        "group['lr'].fill_(0.1)",
        "group.update(lr=0.1)",
        "return CosineAnnealingWarmRestarts(trainer.optimizer, 3)",
        "trainer.lr_scheduler = Own()",
        "args.max_steps += 1",
        "setattr(args, 'learning_rate', 1)",
        "return replace(args, warmup_steps=2)",
        "trainer.control.should_training_stop = True",
        "print('#'); group['lr'] = 1",
    ],
)
def test_a_sign_two_imports_away(lrsched, code):
    assert lrsched("show", project(code)).refused("helpers/deep.py:2", "--framework")


@pytest.mark.parametrize(
    ("imports", "place"),
    [("import helpers.run", "helpers/__init__.py"), ("import sys; sys.path.append('helpers')", "helpers/patch.py")],
)
def test_a_sign_in_a_file_that_no_import_names(lrsched, imports, place):
    assert lrsched("show", project("group['lr'] = 1", imports, place)).refused(f"{place}:2")


def test_a_copy_of_the_framework_does_not_excuse_the_projects_code(lrsched):
    Path("transformers").mkdir()
    assert lrsched("show", project("group['lr'] = 1")).refused("helpers/deep.py:2")


@pytest.mark.parametrize("code", ["print(group['lr'] == args.learning_rate)", "pass  # args.max_steps = 1"])
def test_code_that_only_reads_the_rate(lrsched, code):
    assert rates(lrsched, project(code)) == [4, 3, 2, 1]
