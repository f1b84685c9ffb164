from lrsched_cli.cli.choosing import EXAMPLE
from lrsched_cli.cli.options import Force, Given, SpecOutput, with_schedule_flags
from lrsched_cli.cli.output import write_spec
from lrsched_cli.sources.spec.keys import KEYS
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_text, spec_values

_HEADING = "A learning-rate schedule. See it with `lrsched show` or `lrsched plot`."


@with_schedule_flags(sources=False)
def command(given: Given, output: SpecOutput = None, force: Force = False) -> None:
    """Print or write a commented spec, from the flags.

    Example: lrsched init --peak 3e-4 --warmup 2% --total 100k -o lrsched.yaml
    """
    flags = given.overrides.flags
    samples = {key: value for key, value in EXAMPLE.items() if not flags or key in ("peak", "total")}
    plan = plan_from("command-line flags", samples, flags)
    # Shares and units stay as they were typed, so that they follow later edits.
    typed = {key: " ".join(str(value).split()) for key, value in (samples | dict(flags)).items()}
    values = spec_values(plan) | {key: text for key, text in typed.items() if text.endswith(("%", "s"))}
    values = {key: values[key] for key in KEYS if key in values}
    placeholders = [key for key in samples if key not in flags]
    heading = _HEADING + (f"\nExample values, to be replaced: {', '.join(placeholders)}." if placeholders else "")
    if output:
        write_spec(output, values, heading, (), force=force, suggest=True)
    else:
        print(spec_text(values, heading, "yaml", suggest=True), end="")
