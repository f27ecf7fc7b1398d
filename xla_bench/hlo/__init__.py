"""What HLO says: shapes, instructions, op classes, costs and the roofline.

The worker imports `text`, `shapes`, `opcodes` and `packing`, so those need only the standard library and numpy.
"""
