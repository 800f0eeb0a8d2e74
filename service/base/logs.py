"""One log format for the service and its libraries: JSON lines, or plain text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logs(level: str) -> None:
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *common,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        # The default traceback prints local variables, and keys are among them.
        plain = structlog.dev.plain_traceback
        renderer = structlog.dev.ConsoleRenderer(timestamp_key="time", exception_formatter=plain)
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=common)
    )
    # Libraries stay at warnings: below that they print URLs and headers, which can hold keys.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("adesn").setLevel(level.upper())
    logging.getLogger("dbos").handlers.clear()
    logging.getLogger("dbos").propagate = True
