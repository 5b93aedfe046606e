"""What each operator costs, with a file for each family.

- MACs: the multiply-accumulates of convolutions and matrix products.
- Element-wise: one for each output element of a pointwise operator or a bias.
- Reduced: one for each element that a reduction or a pooling window reads.

A rule takes the operator's first output, then all its arguments by position, defaults included.
It returns fields of `Cost`, or None for a call that it cannot count.
Rules sit on the composite operators where there is one, so they do not depend on the device.
"""

from fambench.counting.rules import (  # noqa: F401  (each fills the table)
    complex_numbers,
    copies,
    distances,
    normalisation,
    pointwise,
    products,
    recurrent,
    reductions,
    sampling,
    selection,
    spectral,
)
