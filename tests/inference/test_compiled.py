import re

import pytest
from numba import njit

from trajecta.inference.compiled.linking import SelfContained


@njit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@pytest.mark.parametrize(
    ("options", "shares"), [({}, True), ({"pipeline_class": SelfContained}, False)]
)
def test_no_earlier_copy_can_stand_in_for_a_function_within_a_kernel(options, shares):
    kernel = njit(**options)(lambda n: factorial(n))  # recursion keeps it from being inlined
    assert kernel(5) == 120
    code = kernel.inspect_llvm(kernel.signatures[0])
    assert bool(re.search(r"^define linkonce_odr", code, re.M)) == shares
