"""A hand-written loop. Its names and conventions vary, so it states none."""

from lrsched_cli.evidence.producers.contract import Producer

PRODUCER = Producer("a hand-written loop")
