"""What HLO says: shapes, instructions, op classes, costs and the roofline.

The worker imports the modules that read no proto, so those need only Python 3.10 and numpy.
"""
