"""Decodes rows of four bits a value."""

import numpy as np

from .arithmetic import Array, from_bfloat16

BLOCK = np.dtype([("halves", "u1", (16,)), ("head", "<u2")])

SETS = """
-128 -104  -87  -69  -54  -39  -26  -13    0   13   28   43   59   76   97  121
-128 -112  -93  -75  -59  -44  -30  -15    0   17   34   49   66   83  102  121
-128 -110  -86  -68  -53  -39  -26  -13    0   13   26   39   54   71   90  114
-128  -97  -78  -62  -47  -34  -21  -10    0   13   26   39   52   67   86  110
-128 -103  -82  -65  -50  -37  -24  -11    0   11   22   35   48   63   80  101
-128 -102  -79  -62  -47  -34  -22  -11    0   11   22   33   46   59   74   92
-128  -90  -72  -57  -44  -32  -21  -11    0    9   18   29   40   51   64   83
-128  -67  -52  -41  -30  -21  -14   -7    0    7   14   21   30   39   52   69
-128  -95  -78  -63  -50  -38  -27  -18   -9    0    9   18   29   40   53   68
-128  -39  -28  -21  -16  -11   -6   -3    0    3    6   11   16   21   28   37
-128  -20  -15  -12   -9   -6   -3   -1    0    1    4    7   10   13   16   21
-128   -9   -6   -5   -4   -3   -2   -1    0    1    2    3    4    5    6    9
-128 -116 -103  -92  -83  -74  -65  -56  -49  -42  -35  -28  -21  -14   -7    0
-128 -109  -93  -80  -69  -58  -49  -42  -35  -28  -21  -16  -11   -6   -3    0
-128 -121 -112 -105  -96  -87  -79  -70  -63  -54  -45  -36  -27  -18   -9    0
-128 -121 -116 -111 -108 -105 -102  -99  -96  -93  -89  -84  -79  -73  -65    0
"""
LEVELS = np.array(SETS.split(), np.float32).reshape(16, 16)


@np.errstate(all="ignore")
def from_blocks(blocks: Array, dim: int) -> Array:
    """`blocks` has a row of blocks for each row of the result."""
    numbers = np.concatenate([blocks["halves"] & 15, blocks["halves"] >> 4], axis=-1)
    head = blocks["head"][..., None]
    # Adding +0 turns −0 into +0, and changes nothing else.
    values: Array = LEVELS[head & 15, numbers] * from_bfloat16(head & 0xFFF0) + np.float32(0)
    return values.reshape(len(blocks), 32 * blocks.shape[1])[:, :dim]
