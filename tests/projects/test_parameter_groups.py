"""Groups that are built from a network's own layers, which cannot be listed. Expected rates are by hand."""

import pytest
from helpers import write
from short_scripts import rates_of

from lrsched_cli import LrschedError, load

HEAD = "import timm, torch\nfrom project import model, depth_of\n"
SCALED_LOOP = """
opt = torch.optim.AdamW(groups, lr=0.1)
for step in range(3):
    for group in opt.param_groups:
        group["lr"] = 0.1 * step * group["lr_scale"] if "lr_scale" in group else 0.1 * step
    opt.step()
"""
PLAIN_LOOP = "\nopt = torch.optim.AdamW(groups, lr=0.1)\nopt.step()"


def by_name(settings, then=""):
    return f"""
found = {{}}
for name, weight in model.named_parameters():
    kind = "layer%d" % depth_of(name)
    if kind not in found:
        found[kind] = {{"params": [], {settings}}}
    found[kind]["params"].append(weight)
    {then}
groups = list(found.values())
"""


def in_list(settings):
    return f"groups = []\nfor name, w in model.named_parameters():\n    groups.append({{'params': [w], {settings}}})\n"


LAYERED = {
    "dict": by_name("'lr_scale': 0.5 ** depth_of(name)"),
    "set later": by_name("'lr_scale': 1", "found[kind]['lr_scale'] = depth_of(name)"),
    "added later": by_name("", "found[kind]['lr_scale'] = depth_of(name)"),
    "list": in_list("'lr_scale': 0.5 ** depth_of(name)"),
    "comprehension": "groups = [{'params': p, 'lr_scale': 0.5 ** depth_of(n)} for n, p in model.named_parameters()]",
    "library": "groups = timm.optim.param_groups_layer_decay(model, layer_decay=0.5)",
}


@pytest.mark.parametrize("name", LAYERED)
def test_a_layers_own_scale_is_asked_for(name):
    script = write("train.py", HEAD + LAYERED[name] + SCALED_LOOP)
    with pytest.raises(LrschedError, match="depends on lr_scale"):
        load(script)
    assert load(script, set={"lr_scale": 0.25}).lr(range(3)).tolist() == pytest.approx([0, 0.025, 0.05])


@pytest.mark.parametrize(
    "groups",
    [
        by_name("'lr_scale': 1.0"),
        by_name("'weight_decay': 0 if 'bias' in name else 0.1"),
        "groups = model.parameters()",
        "groups = timm.optim.optim_factory.param_groups_weight_decay(model, 0.05)",
        "groups = timm.optim.optim_factory.add_weight_decay(model, 0.05)",
    ],
)
def test_groups_that_agree_need_no_more(groups):
    assert rates_of(groups + SCALED_LOOP, HEAD) == [0, 0.1, 0.2]


@pytest.mark.parametrize(("groups", "rate"), [(by_name(""), 0.1), (by_name("'lr': 0.5"), 0.5)])
def test_a_rate_that_all_groups_share_is_read(groups, rate):
    assert rates_of(groups + PLAIN_LOOP, HEAD) == [rate]


@pytest.mark.parametrize(
    "groups",
    [
        by_name("", "found[kind]['lr'] = 0.5"),
        in_list("'lr': 0.1") + "for each in groups:\n    each['lr'] = 0.5",
        "groups = [{'params': p, 'lr': 0.5} for n, p in model.named_parameters() if 'head' in n]\n"
        "groups += [{'params': model.body.parameters()}]",
    ],
)
def test_a_rate_that_is_set_out_of_sight_is_refused(groups):
    with pytest.raises(LrschedError, match="group"):
        rates_of(groups + PLAIN_LOOP, HEAD)
