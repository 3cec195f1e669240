"""The logger that the engine's events go to."""

import atexit
import logging

from lshdb import _lshdb

LOGGER = logging.getLogger("lshdb")
LOGGER.addHandler(logging.NullHandler())
atexit.register(_lshdb.hand_over_events)


def emit(time: float, level: int, message: str) -> None:
    """An event may have waited, so its record takes the time at which it happened."""
    if LOGGER.isEnabledFor(level):
        record = LOGGER.makeRecord(LOGGER.name, level, __file__, 0, message, (), None)
        record.created, record.msecs = time, time % 1 * 1000
        LOGGER.handle(record)
