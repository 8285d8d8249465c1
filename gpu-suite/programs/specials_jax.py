"""An overflow in one of JAX's conversions to 8 bits, for nan_check. It prints what specials.py does.

python3 specials_jax.py FORMAT
"""

import sys

import jax
import numpy

# What is converted, the largest number that fits, one that does not, and what that gives.
CONVERSIONS = {
    "e4m3fn": ("float32", 448, 470, "NaN"),
    "e5m2": ("float16", -57344, -62000, "infinity"),
    "e4m3fnuz": ("bfloat16", 240, 250, "NaN"),
}

if __name__ == "__main__":
    source, *numbers, kind = CONVERSIONS[sys.argv[1]]
    for number in numbers:
        values = numpy.ones(1 << 22, getattr(jax.numpy, source))
        values[1] = number
        print(numpy.asarray(jax.numpy.asarray(values).astype(f"float8_{sys.argv[1]}"))[:2])
    print(f"planted {kind}|convert|")
