"""Each of the onnx package's node cases gives its value, or the refusal that is listed here."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest

import tenfold
from node_cases import array, assert_expected, collect, folded, real_inputs, traced
from tenfold.compiler.frontends.onnx.endings import LAST_STEPS
from tenfold.compiler.frontends.onnx.file import all_nodes, operator_name
from tenfold.compiler.frontends.onnx.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore")

# Modules whose cases take seconds to make, and whose operators are only ever folded.
SLOW = re.compile("lppool|image_decoder|attention|affinegrid")
# This one counts a window's overhang as padding. onnxruntime and PyTorch do not, and
# test_onnx_layers.py holds the same options against onnxruntime.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# Before release 1.19, the cases hold these types as raw bits or as other types.
NARROW = re.compile("BFLOAT|FLOAT[48]|INT4|STRING|int4|e[245]m[123]")
HAS_NARROW_TYPES = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 19)
# The cases of each operator are one test.
CASES = defaultdict(list)
for found in collect(SLOW):
    first, *others = found.model.graph.node
    if found.name != DISPUTED and (HAS_NARROW_TYPES or not NARROW.search(found.name)):
        CASES["several nodes" if others else operator_name(first)].append(found)

# By a pattern of the case's name, one of the message.
ALWAYS = {
    "training": "training mode",
    "dropout.*mask|maxpool_with_argmax": "a mask or the indices",
}
WHEN_FOLDED = {
    **ALWAYS,
    "^test_scatter_with": "the onnx package cannot compute it",
}
WHEN_TRACED = {
    "select_last_index": "ties go to the first index",
    "cast.*_to_(U?INT|FLOAT8|FLOAT4|STRING)": "cannot be cast to",
    "^test_pow_types_int.*float": "the exponent depends on an encrypted input",
    "^test_pow(_example|_bcast_array|_types_float32_u?int..)?$": "not one finite number",
    "^test_rotary(?!.*rotary_dim).*expanded": "1 to 2",
    "^test_(greater|less)_equal.*expanded": "tested for equality",
    "^test_equal": "tested for equality",
    "_to_empty|start_out_of_bounds|zero_selections|empty_2_0": "1 to 2",
    **ALWAYS,
}
WHEN_ONLY_THE_FIRST_IS = {
    "shape_clip_end_negative|shape_start_greater|causal_conv.*(_k1_|size_one)": "1 to 2"
}
WHEN_ALL_ARE = {
    "^test_(gru|lstm|(simple_)?rnn|resize|upsample)": "depends on an encrypted input",
    "^test_(batchnorm(?!.*training)|(basic_|causal_)?conv|prelu(?!.*expanded)|constant_pad|pow)": (
        "depends on an encrypted input"
    ),
    "^test_rotary(?!.*expanded)": "depends on an encrypted input",
}
NEVER = re.compile("Bernoulli|Random|Scan|Regex|Optional|Sequence(?!$)|ToSequence|^ai.onnx")


def listed(case, *tables):
    found = (
        cause for table in tables for name, cause in table.items() if re.search(name, case.name)
    )
    return next(found, None)


def operators(case):
    return {operator_name(node) for node in all_nodes(case.model.graph.node)}


def check(case, cause, run, typed):
    try:
        if cause:
            with pytest.raises(tenfold.Error, match=cause):
                run()
        else:
            assert_expected(case, run(), typed=typed)
    except (Exception, pytest.fail.Exception) as error:
        return [f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:150]}"]
    return []


@pytest.mark.parametrize("operator", CASES)
def test_as_constants(operator):
    failures = []
    for case in CASES[operator]:
        never = any(NEVER.search(name) for name in operators(case) - OPERATORS.keys())
        # The loop is in a branch that an empty input does not take.
        never = never and "logcumsumexp_empty" not in case.name
        cause = "unsupported operators|not supported" if never else listed(case, WHEN_FOLDED)
        failures += check(case, cause, lambda case=case: folded(case), typed=True)
    assert not failures, "\n".join(failures)


SUPPORTED = {*OPERATORS, *LAST_STEPS}


def is_traced(case):
    # That one takes seconds, and has a smaller twin.
    quick = case.name != "test_maxpool_3d_dilations_use_ref_impl_large"
    return quick and operators(case) <= SUPPORTED and real_inputs(case)


@pytest.mark.parametrize("operator", [x for x in CASES if any(map(is_traced, CASES[x]))])
def test_as_inputs(operator):
    failures = []
    for case in filter(is_traced, CASES[operator]):
        reals = tuple(real_inputs(case))
        for encrypted in {reals[:1], reals}:
            inputs = [array(case.data_sets[0][0][index]) for index in encrypted]
            cause = listed(
                case, WHEN_ALL_ARE if encrypted[1:] else WHEN_ONLY_THE_FIRST_IS, WHEN_TRACED
            )
            if not all(x.size and np.isfinite(x).all() for x in inputs):
                cause = "NaN or infinity|one or more samples"
            failures += check(case, cause, lambda c=case, e=encrypted: traced(c, e), typed=False)
    assert not failures, "\n".join(failures)


def test_every_supported_operator_has_cases():
    lacking = {name for name in SUPPORTED - CASES.keys() if not name.startswith("ai.onnx.ml")}
    # The last three are newer than the oldest release of onnx that is supported.
    # The cases of Attention are slow to make, and test_attention.py has its own.
    assert lacking <= {"Attention", "RMSNormalization", "RotaryEmbedding", "Swish"}
