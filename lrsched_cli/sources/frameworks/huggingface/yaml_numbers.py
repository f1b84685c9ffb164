"""Numbers that PyYAML leaves as text. It follows YAML 1.1, where a float needs a dot and its exponent a sign."""

import re

from lrsched_cli.sources.documents import MappingDocument
from lrsched_cli.sources.frameworks.key_reader import KeyReader

# Trainer passes these options of `lr_scheduler_kwargs` on as they are.
SCHEDULER_RATES = ("min_lr", "min_lr_rate", "min_lr_ratio", "lr_end", "warmup_lr_rate")


def report_text_numbers(reader: KeyReader, keys: tuple[str, ...]) -> None:
    """Report those of the keys, at any depth, whose number would reach the training code as text."""
    config = reader.document.config
    if not (isinstance(config, MappingDocument) and config.syntax == "yaml"):
        return
    pattern = rf"^[^#\n]*?\b({'|'.join(keys)}): +(\d+)(\.\d*)?[eE]([-+]?)(\d+)\b"
    for key, whole, fraction, sign, exponent in re.findall(pattern, config.text, re.MULTILINE):
        is_overridden = reader.document.get(key) != config.get(key)
        if not (fraction and sign) and not is_overridden:
            number = f"{whole}{fraction or '.0'}e{sign or '+'}{exponent}"
            message = f"This release reads {key} as text, and the run fails on it with a TypeError. Write {number}."
            reader.report("yaml_text_number", message)
