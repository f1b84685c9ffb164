"""LightningCLI, against rates worked out by hand. The data has 9 examples."""

import pytest
from library_scripts import rates
from loop_scripts import CLI_CASES, cli_script


@pytest.mark.parametrize(("call", "words", "expected"), CLI_CASES)
def test_rates(lrsched, call, words, expected):
    assert rates(lrsched, cli_script(call, words)) == pytest.approx(expected)


def test_the_config_is_asked_for_and_its_keys_can_be_set(lrsched):
    name = cli_script("LightningCLI(None")
    assert lrsched("show", name).refused("--set", "config")
    found = rates(lrsched, name, "--set=config=run.yaml", "--set=trainer.max_epochs=1", "--set=model.lr=3e-2")
    assert found == pytest.approx([0.03] * 3)


def test_a_config_that_is_not_found_is_refused(lrsched):
    assert lrsched("show", cli_script("LightningCLI(Task, Data", "fit -c absent.yaml")).refused("not followed")
