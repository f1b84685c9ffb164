"""What sets diffusers' example scripts apart: their defaults, and how each works out its scheduler's lengths.

Source: `examples/` of diffusers at commit 58eb52c0, and of each release from 0.14 to 0.40.
"""

from enum import Enum, auto
from typing import Literal, NamedTuple


class Rule(Enum):
    """What a script multiplies the warmup and the run's length by."""

    SHARDED = auto()  # the workers; an epoch is that of one worker
    WORKERS = auto()  # the workers; in this rule and those below, an epoch is counted as if there were one worker
    ACCUMULATION = auto()
    NOTHING = auto()


class Example(NamedTuple):
    """One script. Releases are given by their minor number: 19 is 0.19."""

    rate: float | None
    batch_size: int | None
    epochs: int | None
    options: tuple[str, ...]  # those of `lr_num_cycles` and `lr_power` that it takes
    since: int = 0  # the first release that has it
    rule: Rule = Rule.WORKERS  # from 0.19; before, all went by the accumulation
    sharded_from: int | None = None
    steps: int | None = None  # the default of max_train_steps
    # "buckets" and "stream" have epochs that the dataset's size does not give. "steps" fails on a length in epochs.
    loader: Literal["plain", "buckets", "stream", "steps"] = "plain"
    splits_batches: bool = False  # the workers share one batch, and the scheduler ticks once an update
    scales_rate: bool = True  # whether --scale_lr does anything
    # From this release, only its groups are given the rate, and the optimizer's own stays at its default.
    rate_in_groups_from: int | None = None
    accumulates_twice: bool = False  # it counts each microbatch once for each of two models
    prior_scale: int = 1  # what --scale_lr multiplies by as well, with prior preservation

    def rule_in(self, version: tuple[int, ...]) -> Rule:
        """The rule of its copy in a release."""
        if version < (0, 19):
            return Rule.ACCUMULATION
        return Rule.SHARDED if self.sharded_from and version >= (0, self.sharded_from) else self.rule


_BOTH = ("lr_num_cycles", "lr_power")
_TEXT = Example(1e-4, 16, 100, ())
_BOOTH = Example(1e-4, 4, 1, _BOTH)
_CONTROL = Example(5e-6, 4, 1, _BOTH)
_INVERSION = Example(1e-4, 16, 100, ("lr_num_cycles",), steps=5000)
_TEXT_XL = _TEXT._replace(since=20, rule=Rule.ACCUMULATION)
_DISTIL = _TEXT._replace(since=24, rule=Rule.NOTHING, loader="stream", splits_batches=True)
_GROUPED = _BOOTH._replace(rate_in_groups_from=24)
_BUCKETS = _GROUPED._replace(loader="buckets")

# For a script of another name, which the user says is one of these.
UNKNOWN = Example(None, None, None, _BOTH)
EXAMPLES = {
    "train_text_to_image.py": _TEXT._replace(sharded_from=31),
    "train_text_to_image_lora.py": _TEXT._replace(sharded_from=29),
    "train_text_to_image_sdxl.py": _TEXT_XL,
    "train_text_to_image_lora_sdxl.py": _TEXT_XL,
    "train_instruct_pix2pix.py": _TEXT._replace(since=15, sharded_from=31),
    "train_instruct_pix2pix_sdxl.py": _TEXT_XL,
    "textual_inversion.py": _INVERSION,
    "textual_inversion_sdxl.py": _INVERSION._replace(since=26, sharded_from=34),
    "train_custom_diffusion.py": Example(
        1e-5, 4, 1, (), since=16, sharded_from=31, accumulates_twice=True, prior_scale=2
    ),
    "train_dreambooth.py": _BOOTH._replace(rate=5e-6, sharded_from=34),
    "train_dreambooth_sd3.py": _GROUPED._replace(since=29),
    "train_dreambooth_flux.py": _GROUPED._replace(since=31, sharded_from=34),
    "train_dreambooth_lora.py": _BOOTH._replace(rate=5e-4, sharded_from=33),
    "train_dreambooth_lora_sdxl.py": _GROUPED._replace(since=19, sharded_from=34),
    "train_dreambooth_lora_sd3.py": _GROUPED._replace(since=29, sharded_from=39),
    "train_dreambooth_lora_flux.py": _GROUPED._replace(since=31, sharded_from=34),
    "train_dreambooth_lora_sana.py": _GROUPED._replace(since=32),
    "train_dreambooth_lora_lumina2.py": _GROUPED._replace(since=33),
    "train_dreambooth_lora_hidream.py": _GROUPED._replace(since=34),
    "train_dreambooth_lora_sd15_advanced.py": _GROUPED._replace(since=26, sharded_from=30),
    "train_dreambooth_lora_sdxl_advanced.py": _GROUPED._replace(since=24, sharded_from=30),
    "train_dreambooth_lora_flux_advanced.py": _GROUPED._replace(since=31, sharded_from=34),
    "train_dreambooth_lora_flux_kontext.py": _BUCKETS._replace(since=35, rule=Rule.SHARDED),
    "train_dreambooth_lora_flux2.py": _BUCKETS._replace(since=36, rule=Rule.SHARDED),
    "train_dreambooth_lora_flux2_img2img.py": _BUCKETS._replace(since=36, rule=Rule.SHARDED),
    "train_dreambooth_lora_flux2_klein.py": _BUCKETS._replace(since=37, rule=Rule.SHARDED),
    "train_dreambooth_lora_flux2_klein_img2img.py": _BUCKETS._replace(since=37, rule=Rule.SHARDED),
    "train_dreambooth_lora_z_image.py": _BUCKETS._replace(since=37, rule=Rule.SHARDED),
    "train_dreambooth_lora_ideogram4.py": _BUCKETS._replace(since=39, rule=Rule.SHARDED),
    "train_dreambooth_lora_qwen_image.py": _BUCKETS._replace(since=35),
    "train_dreambooth_lora_krea2.py": _BUCKETS._replace(rate=3e-4, since=39),
    "train_cogvideox_lora.py": _GROUPED._replace(since=31),
    "train_cogvideox_image_to_video_lora.py": _GROUPED._replace(since=31),
    "train_controlnet.py": _CONTROL._replace(since=15, sharded_from=33),
    "train_controlnet_sdxl.py": _CONTROL._replace(since=19, sharded_from=30),
    "train_controlnet_sd3.py": _CONTROL._replace(since=31),
    "train_controlnet_flux.py": _CONTROL._replace(since=31, loader="steps"),
    "train_control_cogview4.py": _CONTROL._replace(since=33, loader="steps"),
    "train_control_flux.py": _CONTROL._replace(since=32, sharded_from=34),
    "train_control_lora_flux.py": _CONTROL._replace(since=32, sharded_from=34),
    "train_t2i_adapter_sdxl.py": _CONTROL._replace(since=21, rule=Rule.NOTHING),
    "train_lcm_distill_sd_wds.py": _DISTIL._replace(scales_rate=False),
    "train_lcm_distill_lora_sd_wds.py": _DISTIL._replace(scales_rate=False),
    "train_lcm_distill_sdxl_wds.py": _DISTIL,
    "train_lcm_distill_lora_sdxl_wds.py": _DISTIL,
}
