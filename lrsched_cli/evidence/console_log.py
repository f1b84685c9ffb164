"""Console output, and the program that printed it."""

from collections.abc import Iterable

from lrsched_cli.errors import NothingYet
from lrsched_cli.evidence.names import Vocabulary
from lrsched_cli.evidence.producers import PLAIN, PRODUCERS, trainer
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.producers.trainer_console import TrainerConsole
from lrsched_cli.evidence.tables.console import ConsoleReader
from lrsched_cli.evidence.tables.line_layout import Dialect
from lrsched_cli.evidence.tables.scores import ScoreLines
from lrsched_cli.evidence.tables.table import Table
from lrsched_cli.formats.values import brief
from lrsched_cli.spelling import option


class ConsoleLog:
    """Trainer's lines carry no step, so they have a reader of their own. It comes first, as Trainer wraps others."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name = name
        self._producers = {each.name: each for each in (*(each for each in PRODUCERS if each.line_sign), PLAIN)}
        dialects = [Dialect(each.name, each.line_sign, each.is_rate) for each in self._producers.values()]
        self._scores = ScoreLines(vocabulary.options) if vocabulary.options.prefers_validation else None
        self._trainer, self._others = TrainerConsole(vocabulary, self._scores), ConsoleReader(vocabulary, dialects)

    def read(self, passages: Iterable[str]) -> tuple[Table, Producer]:
        for passage in filter(None, passages):
            text = passage.replace("\N{NO-BREAK SPACE}", " ")
            if not self._trainer.read(text):
                self._others.read(text)
                if self._scores:
                    self._scores.read(text)
        if self._trainer.rates:
            return self._trainer.table(self._name), trainer.PRODUCER
        if found := self._others.table():
            return self._scores.added_to(found[0]) if self._scores else found[0], self._producers[found[1]]
        if key := self._others.base_rate:
            raise NothingYet(
                f"{self._name}: found no learning rates, only {brief(key)}, which may be a setting. "
                f"If it is the rate, name it with {option('lr_key')}."
            )
        raise NothingYet(
            f"{self._name}: found no learning rates. lrsched reads TensorBoard files, CSV or TSV with a header, JSON, "
            "JSON Lines, and console lines with a rate and a step or an epoch, such as `step 10 lr 3e-4`. "
            f"If they have other names, give them with {option('lr_key')} and {option('step_key')}."
        )
