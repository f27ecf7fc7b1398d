"""xla-bench's own log, which --verbose shows. Modules write to `logging.getLogger(__name__)`."""

import logging

import absl.flags
import absl.logging


def log_verbosely() -> logging.Logger:
    """In Abseil's format, as XLA's own lines are. Other packages' logs stay off, since they may show secrets."""
    absl.flags.FLAGS.mark_as_parsed()  # Abseil warns otherwise
    absl.flags.FLAGS["logtostderr"].value = True
    logger = logging.getLogger("xla_bench")
    logger.addHandler(absl.logging.get_absl_handler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger
