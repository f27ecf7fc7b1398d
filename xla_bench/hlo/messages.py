"""XLA's protobuf messages, under XLA's own names. Their strings are bytes: read them with `text_of`."""

from pathlib import Path

from xla_bench.system.protos import Schema

# It is complete, because a text proto can only be read with the name of every field.
HLO = Schema(Path(__file__).with_name("messages.txt").read_text("ascii"))
