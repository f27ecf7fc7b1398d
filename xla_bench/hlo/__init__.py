"""What HLO says: shapes, instructions, op classes, costs and the roofline.

`text`, `shapes` and `opcodes` need only the standard library, because the worker imports them. The rest read protos.
"""
