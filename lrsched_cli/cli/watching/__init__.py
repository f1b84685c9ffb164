"""The parts of `watch`: the job's process, the records of its probe, and what is made of them."""
