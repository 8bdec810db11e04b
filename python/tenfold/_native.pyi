import threading
from collections.abc import Callable, Sequence
from typing import Any, Final, Protocol, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

_Floats: TypeAlias = NDArray[np.float64]
_Source: TypeAlias = bytes | str

VERSION: str
STEPS_VERSION: int
MAX_BATCH: int
MAX_TENSOR: int
FORMAT_VERSION: int
HEADER_BYTES: int
HEAD_BYTES: int

def backend() -> str: ...
def num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def load(
    source: _Source, passphrase: str | bytes | None = None
) -> (
    Model
    | Spec
    | Client
    | SharedKey
    | Party
    | ThresholdKey
    | Context
    | Array
    | _StoredIntegers
    | Bundle
): ...
def store_bundle(
    path: str | None, code: int, description: str, parts: Sequence[bytes]
) -> bytes: ...
def lock(data: bytes, passphrase: str | bytes) -> bytes: ...
def is_locked(source: _Source) -> bool: ...
def describe_kind(code: int) -> str: ...
def is_secret_kind(code: int) -> bool: ...
def read_header(start: bytes) -> Header | None: ...
def read_envelope(head: bytes) -> Envelope | None: ...
def count_messages(path: str) -> int | None: ...
def room(size: int, slots: int) -> int: ...
def bootstrap_degrees() -> list[int]: ...
def use_insecure_test_ring(on: bool) -> None: ...
def security_limits(bits: int = 128) -> list[tuple[int, int]]: ...
def prime_below(limit: int, degree: int, taken: Sequence[int]) -> int | None: ...
def batch(values: Sequence[int], modulus: int, degree: int, prime: int) -> list[int]: ...
def cost_seconds(degree: int, prime: int) -> float: ...
def transform_seconds(degree: int, prime: int) -> float: ...
def ntt(values: Sequence[int], prime: int) -> list[int]: ...
def encode(
    values: Sequence[float], scale: float, degree: int, primes: Sequence[int]
) -> list[list[int]]: ...
def decode(
    limbs: Sequence[Sequence[int]], scale: float, primes: Sequence[int]
) -> list[tuple[float, float]]: ...

@final
class Figures:
    slots: int
    drift: float
    deviation: float
    key_bytes: int
    modulus_bits: float

@final
class Noise:
    secret_encryption: float
    rescale: float
    digit: float
    def __new__(cls, degree: int) -> Noise: ...
    def switching(self, primes: Sequence[int], width: int, special: Sequence[int]) -> float: ...
    @staticmethod
    def encoding_in_slot(period: int) -> float: ...

@final
class Series:
    def __new__(cls, chebyshev: bool) -> Series: ...
    def element(self, degree: int) -> int: ...
    def polynomial(self, coefficients: Sequence[float], low: int | None) -> int: ...
    def node(self, number: int) -> SeriesNode: ...

@final
class SeriesNode:
    element: int | None
    products: list[tuple[int, int]]
    factor: float
    terms: list[tuple[int, float]]
    constant: float

@final
class BootstrapPlan:
    chain: Final[list[int]]
    special_primes: Final[list[int]]
    @staticmethod
    def find(goal: object) -> BootstrapPlan | None: ...

@final
class FourierSeries:
    def __new__(cls, parts: Sequence[float]) -> Self: ...
    def gains(self, angles: Sequence[float]) -> Gains: ...

@final
class Gains:
    input: float
    powers: float
    sums: float

@final
class Sizes:
    keys: int
    traffic: int

@final
class ChebyshevSeries:
    def __new__(cls, coefficients: Sequence[float]) -> Self: ...
    def double(self, points: _Floats, limit: float) -> _Floats: ...
    def single(self, points: NDArray[np.float32], limit: float) -> NDArray[np.float32]: ...

@final
class RotationCounts:
    hoisted: int
    babies: int
    giants: int
    total: int

@final
class LinearPlan:
    period: Final[int]
    rounds_baby_steps: Final[bool]
    diagonals_per_output: Final[int]
    diagonals: Final[int]
    plaintexts: Final[int]
    plaintext_period: Final[int]
    folded: Final[int]
    input_folded: Final[int]
    rotations: Final[list[int]]
    bytes: Final[int]
    rotation_counts: Final[RotationCounts]
    def __new__(
        cls,
        rows: NDArray[np.uint32],
        columns: NDArray[np.uint32],
        weights: _Floats,
        shape: tuple[int, int],
        degree: int,
        chained: bool,
        babies: tuple[int, int] | None = None,
    ) -> LinearPlan: ...
    def simulate(self, input: _Floats) -> _Floats: ...

@final
class TensorLayout:
    shape: Final[tuple[int, ...]]
    replicas: Final[list[tuple[int, int]]]
    origin: Final[int]
    size: Final[int]
    slots: Final[int]
    period: Final[int]
    ciphertexts: Final[int]
    is_tiled: Final[bool]
    def __new__(
        cls,
        shape: Sequence[int],
        digits: Sequence[Sequence[tuple[int, int]]],
        replicas: Sequence[tuple[int, int]],
        slots: int,
        size: int | None = None,
    ) -> TensorLayout: ...
    @staticmethod
    def row_major(shape: Sequence[int], slots: int) -> TensorLayout: ...
    @staticmethod
    def strided(shape: Sequence[int], strides: Sequence[int], slots: int) -> TensorLayout: ...
    @staticmethod
    def tiled(shape: Sequence[int], tile: Sequence[int], slots: int) -> TensorLayout: ...
    def with_size(self, size: int) -> TensorLayout: ...
    def digits(self, axis: int) -> list[tuple[int, int]] | None: ...
    def offsets(self, axis: int) -> NDArray[np.uint32]: ...
    def replica_offsets(self) -> NDArray[np.uint32]: ...
    def places(self) -> NDArray[np.uint32]: ...
    def spread(self, values: _Floats) -> _Floats: ...
    def permute(self, order: Sequence[int]) -> TensorLayout: ...
    def reshape(self, shape: Sequence[int]) -> TensorLayout | None: ...
    def slice(self, axis: int, first: int, step: int, length: int) -> TensorLayout: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Window:
    def __new__(
        cls,
        inputs: int,
        outputs: int,
        taps: int = 1,
        stride: int = 1,
        dilation: int = 1,
        offset: int = 0,
        weights_per_output: int = 0,
        weights_per_tap: int = 0,
    ) -> Window: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Weights:
    def __new__(cls, values: NDArray[np.float32] | _Floats) -> Weights: ...
    @staticmethod
    def ones() -> Weights: ...
    def scaled(self, factor: float) -> Weights: ...

@final
class Contraction:
    def __new__(cls, windows: Sequence[Window], weights: Weights | None = None) -> Contraction: ...
    def plan(
        self,
        input: TensorLayout,
        output: TensorLayout,
        degree: int,
        chained: bool = False,
        zero_padded: bool = False,
    ) -> LinearPlan: ...
    def evaluate(self, input: _Floats) -> _Floats: ...
    def row_sums(self) -> list[list[float]]: ...

@final
class PlanCount:
    diagonals: Final[int]
    plaintexts: Final[int]
    period: Final[int]
    hoisted: Final[int]
    babies: Final[int]
    giants: Final[int]
    keys: Final[list[int]]
    bytes: Final[int]

def count_plan(
    windows: Sequence[Window],
    input: TensorLayout,
    output: TensorLayout,
    degree: int,
    chained: bool = False,
    zero_padded: bool = False,
    limit: int | None = None,
) -> PlanCount | None: ...

@type_check_only
class _TiledBias(Protocol):
    @property
    def table(self) -> Sequence[float]: ...
    @property
    def digits(self) -> Sequence[tuple[int, int, int]]: ...
    @property
    def rest(self) -> float: ...

@final
class Step:
    @staticmethod
    def bootstrap(label: str, bound: float, limbs: int, operand: int, size: int) -> Step: ...
    @staticmethod
    def bilinear(
        label: str,
        bound: float,
        limbs: int,
        factors: Sequence[tuple[int, int, int, float]],
        plan: ProductPlan,
    ) -> Step: ...
    @staticmethod
    def product(label: str, bound: float, limbs: int, left: int, right: int) -> Step: ...
    @staticmethod
    def fourier(
        label: str,
        bound: float,
        limbs: int,
        term: tuple[int, FourierSeries],
        bias: Sequence[float] | _TiledBias,
        drop: int,
        scale: float,
    ) -> Step: ...
    @staticmethod
    def combine(
        label: str,
        bound: float,
        limbs: int,
        terms: Sequence[tuple[int, float]],
        bias: Sequence[float] | _TiledBias,
        drop: int,
        scale: float,
    ) -> Step: ...
    @staticmethod
    def affine(
        label: str,
        bound: float,
        limbs: int,
        terms: Sequence[tuple[int, LinearPlan]],
        bias: Sequence[float] | _TiledBias,
        drop: int,
        scale: float,
    ) -> Step: ...

@final
class ProgramInput:
    def __new__(
        cls,
        *,
        name: str,
        shape: Sequence[int],
        low: Sequence[float],
        high: Sequence[float],
        packing: Sequence[int],
        scale: float,
        paired: bool = False,
        projected: int = 0,
        limbs: int = 0,
    ) -> ProgramInput: ...

@final
class ProgramOutput:
    def __new__(
        cls,
        *,
        name: str,
        shape: Sequence[int],
        value: int,
        limbs: int,
        bound: float,
        tolerance: float,
        error: float,
        paired: bool = False,
        reply_scale: float = 0.0,
    ) -> ProgramOutput: ...

@final
class Program:
    cost: Final[int]
    memory: Final[int]
    def __new__(cls, header: object, steps: Sequence[Step]) -> Program: ...
    def sizes(self) -> Sizes: ...
    @staticmethod
    def share_margin(shares: int, slots: int) -> float: ...

@final
class InputInfo:
    name: str
    shape: list[int]
    low: list[float]
    high: list[float]

@final
class OutputInfo:
    name: str
    shape: list[int]
    bound: float
    tolerance: float
    error: float

@final
class Refusal:
    samples: list[int]
    cause: str
    message: str

@final
class Results:
    outputs: list[_Floats]
    refusals: list[Refusal]

@final
class StepSummary:
    label: str
    limbs: int
    dropped: int
    bootstraps: int
    cost: int
    weight_bytes: int
    working_bytes: int

@final
class MemoryParts:
    shared: int
    keys: int
    working: int

@final
class Progress:
    done: int
    planned: int

@final
class Fault:
    row: int
    column: int
    element: int | None
    cause: str

@final
class Encoded:
    inputs: list[_Floats]
    faults: list[Fault]

@final
class Finished:
    values: _Floats
    indices: bool
    labels: list[bool | int | float | str] | None

class _Table(Protocol):
    arrays: list[NDArray[Any] | None]
    sparse: bool

@final
class Steps:
    needed: Final[list[int]]
    def __new__(cls, text: str) -> Steps: ...
    def check(self, inputs: Sequence[Sequence[int]], outputs: Sequence[Sequence[int]]) -> None: ...
    def encode(self, table: _Table, mask: bool) -> Encoded: ...
    def prepare(self, given: Sequence[_Floats], mask: bool) -> Encoded: ...
    def numbers(self, table: _Table, columns: Sequence[int]) -> _Floats: ...
    def hold_numbers(
        self, table: _Table, columns: Sequence[int], gaps: Sequence[bool]
    ) -> list[bool]: ...
    def finish(self, outputs: Sequence[_Floats]) -> list[Finished]: ...

def run_ending(steps: str, x: _Floats) -> Finished: ...

@final
class Model:
    spec: Final[Spec]
    steps: Final[list[StepSummary]]
    transforms: Final[int]
    memory: Final[int]
    notes: Final[str]
    memory_parts: Final[MemoryParts]
    encrypted_weights: Final[bool]
    def __new__(cls, program: Program) -> Model: ...
    def simulate_each(self, batch: Sequence[_Floats]) -> Results: ...
    def encrypt_weights(self, public_key: _Source) -> Model: ...
    def simulate(self, batch: Sequence[_Floats]) -> list[_Floats]: ...
    def store(self, path: str | None) -> bytes: ...

@final
class Spec:
    bootstrapping: Final[Figures | None]
    ring: Final[Ring]
    inputs: Final[list[InputInfo]]
    outputs: Final[list[OutputInfo]]
    key_count: Final[int]
    key_bytes: Final[int]
    request_bytes: Final[int]
    reply_bytes: Final[int]
    group_size: Final[int]
    interface: Final[str]
    security: Final[int]
    shares: Final[int]
    request_ciphertexts: Final[int]
    def __new__(cls, source: _Source) -> Spec: ...
    def encode(self, table: _Table, mask: bool) -> Encoded: ...
    def check_security(self, least: int) -> None: ...
    def check_shareable(self) -> None: ...
    def refusals(self, batch: Sequence[_Floats]) -> list[Refusal]: ...
    def store(self, path: str | None) -> bytes: ...

@final
class Client:
    spec: Final[Spec]
    pool: Final[Pool]
    key_id: Final[bytes]
    created_ms: Final[int | None]
    def __new__(cls, spec: Spec) -> Client: ...
    def public_key(self) -> bytes: ...
    def progress(self) -> Progress: ...
    def evaluation_keys(self, path: str | None) -> bytes: ...
    def encrypt(
        self,
        batch: Sequence[_Floats],
        path: str | None = None,
        mask: bool = False,
        note: bool = True,
    ) -> bytes: ...
    def open(
        self,
        reply: _Source,
        first: int,
        stand_ins: Sequence[int] | None,
        share: bool,
        ledger: str | None,
    ) -> Results: ...
    def shares_left(self, ledger: str | None) -> int: ...
    def store(self, path: str | None) -> bytes: ...

@final
class Server:
    def __new__(cls, model: Model, keys: _Source) -> Server: ...
    def run(
        self,
        request: _Source,
        cancel: threading.Event | None = None,
        path: str | None = None,
        at_once: int = ...,
    ) -> bytes: ...
    @staticmethod
    def release_memory() -> None: ...
    def progress(self) -> Progress: ...
    def profile(self, request: _Source) -> list[float]: ...

@final
class Bundle:
    code: Final[int]
    description: Final[str]
    parts: Final[list[bytes]]

@final
class Header:
    locked: Final[bool]
    version: Final[int]
    code: Final[int]

@final
class Envelope:
    spec_id: Final[str]
    key_id: Final[str]
    count: Final[int]
    request_id: Final[str]

@final
class Ring:
    degree: Final[int]
    primes: Final[list[int]]
    special_primes: Final[list[int]]

@type_check_only
class RealChoices(TypedDict):
    ring_degree: int
    primes: list[int]
    special_primes: list[int]
    scale: float

@type_check_only
class RealNeeds(TypedDict):
    depth: int
    bootstraps: bool
    precision: int
    bound: float
    shares: int
    security: int
    given: RealChoices | None

@type_check_only
class ExactNeeds(TypedDict):
    depth: int
    # Little-endian, in units of the last decimal.
    bound: bytes
    decimals: int
    security: int
    ring_degree: int | None
    primes: list[int] | None
    special_primes: list[int] | None
    plain_moduli: list[int] | None

@type_check_only
class RealSettings(TypedDict):
    levels: int
    precision: int
    bound: float
    shares: int
    scale: float

@type_check_only
class ExactSettings(TypedDict):
    levels: int
    bound: bytes
    decimals: int
    plain_moduli: list[int]

# A row of little-endian words for each integer, in two's complement.
@type_check_only
class _Integers(Protocol):
    @property
    def words(self) -> NDArray[np.uint64]: ...
    @property
    def decimals(self) -> int: ...

_Operand: TypeAlias = _Floats | _Integers
_Interval: TypeAlias = tuple[float, float]

@final
class Context:
    is_exact: Final[bool]
    real_settings: Final[RealSettings]
    exact_settings: Final[ExactSettings]
    bootstrapping: Final[Figures | None]
    ring: Final[Ring]
    slots: Final[int]
    key_id: Final[bytes]
    has_secret_key: Final[bool]
    key_count: Final[int]
    security: Final[int]
    pool: Final[Pool]
    @staticmethod
    def real(needs: RealNeeds) -> Context: ...
    @staticmethod
    def exact(needs: ExactNeeds) -> Context: ...
    tiles: Final[bool]
    def tiling_above(self, values: int) -> Context: ...
    def packing(self, shape: Sequence[int], batch_axis: int | None) -> Packing: ...
    def zeros_for(self, values: int) -> int: ...
    def public(self, named: Sequence[int] | None, used: bool) -> Context: ...
    def public_below(self, level: int) -> Context: ...
    def decrypt_totals(self, totals: Vector, count: int) -> list[float]: ...
    def encrypt(self, values: _Operand) -> Vector: ...
    def decrypt(self, vector: Vector) -> NDArray[Any]: ...
    def share(self, vector: Vector, ledger: str | None) -> _Floats: ...
    def record_shares(self, ledger: str) -> None: ...
    def store(self, path: str | None) -> bytes: ...

# `low` and `high` are of the values as they are held, errors included. `noise` and `drift` are the
# error's random and fixed parts, if no value was ever beyond the context's bound.
@final
class Bounds:
    low: Final[float]
    high: Final[float]
    error: Final[float]
    noise: Final[float]
    drift: Final[float]
    def __new__(
        cls, low: float, high: float, error: float, noise: float, drift: float
    ) -> Bounds: ...

@final
class Vector:
    context: Final[Context]
    size: Final[int]
    depth: Final[int]
    error: Final[float]
    decimals: Final[int]
    ciphertexts: Final[int]
    nbytes: Final[int]
    checks: Final[int]
    def unchecked(self) -> Vector: ...
    def in_context(self, context: Context) -> Vector: ...
    def negate(self) -> Vector: ...
    def add(self, other: Vector) -> Vector: ...
    def subtract(self, other: Vector) -> Vector: ...
    def multiply(self, other: Vector) -> Vector: ...
    def add_plain(self, values: _Operand) -> Vector: ...
    def multiply_plain(self, values: _Operand) -> Vector: ...
    def transform(
        self,
        rows: NDArray[np.uint32],
        columns: NDArray[np.uint32],
        weights: _Operand | None,
        size: int,
    ) -> Vector: ...
    def fold(self, length: int, size: int) -> Vector: ...
    def check_magnified(self, product: Vector) -> None: ...
    # Of exact vectors only.
    def provided(self, flags: Vector) -> Vector: ...
    # The rest are of real vectors only.
    scale: Final[float]
    bounds: Final[Bounds]
    stated: Final[_Interval | None]
    is_smooth: Final[bool]
    is_converted: Final[bool]
    def with_bounds(self, bounds: Bounds) -> Vector: ...
    def stating(self, ends: _Interval) -> Vector: ...
    def as_smooth(self) -> Vector: ...
    def slack(self, most: float) -> float: ...
    def checked(
        self, cause: str, allowed: _Interval, gap: _Interval | None, packing: Packing, most: float
    ) -> Vector: ...
    def with_depth(self, levels: int) -> Vector: ...
    @staticmethod
    def combine(vectors: Sequence[Vector], weights: Sequence[float]) -> Vector: ...
    def at_level(self, level: int) -> Vector: ...
    @staticmethod
    def totals(pairs: Sequence[tuple[Vector, Vector]]) -> Vector: ...
    def sums_of_products(self, factors: Sequence[Vector]) -> list[Vector]: ...
    def add_scalar(self, value: float) -> Vector: ...
    def rotate(self, step: int) -> Vector | None: ...

@disjoint_base
class Packing:
    shape: Final[tuple[int, ...]]
    batch_axis: Final[int | None]
    slots: Final[int]
    count: Final[int]
    size: Final[int]
    room: Final[int]
    has_gaps: Final[bool]
    has_views: Final[bool]
    is_row_major: Final[bool]
    is_canonical: Final[bool]
    spare: Final[bool]
    copy_offsets: Final[list[int]]
    def __new__(
        cls, shape: Sequence[int] | Packing, batch_axis: int | None = None, slots: int = 1
    ) -> Self: ...
    def canonical(self, shape: Sequence[int]) -> Packing: ...
    def reshaped(self, shape: Sequence[int]) -> Packing: ...
    def beside(self, shape: Sequence[int]) -> Packing: ...
    def meeting(self, depth: int, other: Packing, other_depth: int) -> Packing: ...
    def shared_after(self, operation: Operation) -> Packing: ...
    def flat_places(self) -> NDArray[np.uint32]: ...

_Shape: TypeAlias = Sequence[int]
_Pair: TypeAlias = tuple[int, int]

@final
class Product:
    shape: Final[tuple[int, ...]]
    summed: Final[tuple[int, ...]]
    # By operand and axis: its length, the step of each index of the loop along it, and its offset.
    subscripts: Final[list[list[tuple[int, list[tuple[int, int]], int]]]]
    @staticmethod
    def einsum(
        left: _Shape, left_labels: _Shape, right: _Shape, right_labels: _Shape, result: _Shape
    ) -> Product: ...
    @staticmethod
    def matmul(left: _Shape, right: _Shape) -> Product: ...
    @staticmethod
    def dot(left: _Shape, right: _Shape) -> Product: ...
    @staticmethod
    def conv2d(
        images: _Shape, kernels: _Shape, stride: tuple[int, int], padding: tuple[int, int]
    ) -> Product: ...
    def plan(
        self, layouts: Sequence[TensorLayout], degree: int, ring_degree: int
    ) -> ProductPlan: ...

@final
class Selection:
    has_baby_steps: Final[bool]
    touched: Final[float]

@final
class ProductPlan:
    operands: Final[list[Selection]]
    rotations: Final[int]
    keys: Final[set[int]]
    switches: Final[float]

# `first` says whether the first operand is the encrypted one.
@final
class Operation:
    # The fields of each `Window`, in order.
    windows: Final[list[tuple[int, int, int, int, int, int, int, int]]]
    order: Final[list[int]]
    shape: Final[list[int]]
    def __new__(cls, windows: Sequence[Window], order: _Shape, shape: _Shape) -> Operation: ...
    @staticmethod
    def einsum(
        shape: _Shape, labels: _Shape, weights: _Shape, weight_labels: _Shape, result: _Shape
    ) -> Operation: ...
    @staticmethod
    def matmul(left: _Shape, right: _Shape, first: bool) -> Operation: ...
    @staticmethod
    def dot(left: _Shape, right: _Shape, first: bool) -> Operation: ...
    @staticmethod
    def conv2d(
        images: _Shape, kernels: _Shape, stride: _Pair, padding: _Pair, first: bool
    ) -> Operation: ...
    @staticmethod
    def pool(images: _Shape, kernel: _Pair, stride: _Pair, padding: _Pair) -> Operation: ...
    @staticmethod
    def sum(shape: _Shape, axes: _Shape, keep: bool) -> Operation: ...
    @staticmethod
    def cumsum(shape: _Shape, axis: int) -> Operation: ...
    @staticmethod
    def broadcast(shape: _Shape, to: _Shape) -> Operation: ...
    @staticmethod
    def multiply(shape: _Shape, factors: _Shape) -> Operation: ...
    @staticmethod
    def transpose(shape: _Shape, axes: _Shape) -> Operation: ...
    @staticmethod
    def slice(
        shape: _Shape, slices: Sequence[tuple[int, int, int]], result: _Shape
    ) -> Operation: ...
    @staticmethod
    def roll(shape: _Shape, shifts: _Shape) -> Operation: ...

@final
class Prepared:
    is_exact: Final[bool]
    nbytes: Final[int]
    def __new__(cls, values: _Operand, shape: _Shape, memory: int) -> Prepared: ...

@final
class Array:
    vector: Final[Vector]
    packing: Final[Packing]
    def __new__(cls, vector: Vector, packing: Packing) -> Array: ...
    def contract(
        self,
        operation: Operation,
        weights: tuple[_Operand, _Shape] | None,
        target: Packing | None,
        sparse: bool = False,
    ) -> Array: ...
    def contract_prepared(self, operation: Operation, weights: Prepared) -> Array: ...
    def product(self, other: Array, product: Product) -> Array: ...
    def moved_into(self, packing: Packing) -> Array: ...
    def store(self, path: str | None) -> bytes: ...

def work_alone(alone: bool) -> bool: ...

@type_check_only
class _Stamp(Protocol):
    @property
    def symmetric(self) -> bool: ...
    @property
    def flags(self) -> int: ...
    @property
    def scale(self) -> float | None: ...

@type_check_only
class _Selection(Protocol):
    @property
    def public(self) -> bool: ...
    @property
    def secret(self) -> bool: ...
    @property
    def galois(self) -> bool: ...
    @property
    def relin(self) -> bool: ...

@type_check_only
class SealStamp(TypedDict):
    symmetric: bool
    flags: int
    scale: float | None

@type_check_only
class SealKeys(TypedDict):
    public: bool
    secret: bool
    galois: bool
    relin: bool

@type_check_only
class SealStamped(TypedDict):
    context: SealContext
    stamp: SealStamp

@type_check_only
class SealParts(TypedDict):
    dimensions: list[int]
    batch: int
    vectors: list[Vector]
    scale: float

@type_check_only
class SealDecrypted(TypedDict):
    values: _Floats
    doubtful: bool
    noise: float

@final
class SealContext:
    held: Final[SealKeys]
    ring: Final[Ring]
    plain_modulus: Final[int | None]
    slots: Final[int]
    key_id: Final[bytes]
    def __new__(
        cls, degree: int, sizes: Sequence[int], plain_modulus: int | None, symmetric: bool
    ) -> SealContext: ...
    @staticmethod
    def read(bytes: bytes) -> SealStamped: ...
    def write(self, stamp: _Stamp, keys: _Selection) -> bytes: ...
    def check_same_key(self, other: SealContext) -> None: ...
    def with_secret_of(self, owner: SealContext) -> SealContext: ...
    def with_switching_keys(self, galois: bool, relin: bool) -> SealContext: ...
    def to_public(self) -> SealContext: ...

@final
class SealReals:
    context: Final[Context]
    drift: Final[float]
    def __new__(cls, context: SealContext, scale: float) -> SealReals: ...
    @staticmethod
    def with_scale(vector: Vector, scale: float) -> Vector: ...
    def encrypt(self, values: _Floats, depth: int) -> Vector: ...
    def decrypt(self, vector: Vector) -> SealDecrypted: ...
    def adopt(self, vector: Vector, size: int) -> Vector: ...
    def sum_strided(self, vector: Vector, stride: int, count: int) -> Vector: ...
    @staticmethod
    def read(
        bytes: bytes, tensor: bool, context: SealContext, global_scale: float | None
    ) -> SealParts: ...
    def write(self, dimensions: Sequence[int], batch: int, vectors: Sequence[Vector]) -> bytes: ...
    def with_promises(self, precision: int, bound: float) -> Context: ...
    def release(self, vector: Vector, target: Context) -> Vector: ...
    def receive(self, vector: Vector) -> Vector: ...

@final
class SealResidues:
    context: Final[Context]
    def __new__(cls, context: SealContext) -> SealResidues: ...
    def adopt(self, vector: Vector, size: int) -> Vector: ...
    def sum_strided(self, vector: Vector, stride: int, count: int) -> Vector: ...
    def measure_room(self, vector: Vector) -> list[float]: ...
    def read(self, bytes: bytes, tensor: bool) -> SealParts: ...
    def write(self, dimensions: Sequence[int], batch: int, vectors: Sequence[Vector]) -> bytes: ...

@final
class Pool:
    count: Final[int]
    def check_room(self, count: int) -> None: ...
    def fill(self, count: int) -> None: ...

@type_check_only
class Terms(TypedDict):
    clients: int
    min_clients: int
    bits: int
    max_weight: int
    parties: int
    threshold: int
    flooding: int
    security: int
    masked: bool
    # Each pattern of names, with its bound.
    bounds: list[tuple[str, float]]

@type_check_only
class SumParameters(TypedDict):
    ring_degree: int
    primes: list[int]
    value_bits: int
    gap_bits: int
    flood_bits: int

# As `UpdateTensor` in proto/federated.proto.
@type_check_only
class Tensor(TypedDict):
    name: str
    shape: list[int]
    dtype: str
    bound: float
    position: int
    labels: str
    label_order: str
    mixed_order: bool

@type_check_only
class _FlatUpdate(Protocol):
    @property
    def tensors(self) -> list[Tensor]: ...
    @property
    def values(self) -> list[NDArray[Any]]: ...
    @property
    def container(self) -> str: ...
    @property
    def torch(self) -> bool: ...

@final
class Mean:
    values: Final[_Floats]
    tensors: Final[list[Tensor]]
    container: Final[str]
    torch: Final[bool]

@final
class Encryptor:
    terms: Final[Terms]
    key_id: Final[bytes]
    security: Final[int]
    parameters: Final[SumParameters]
    pool: Final[Pool]
    def zeros_for(self, values: int) -> int: ...
    def encrypt(
        self, update: _FlatUpdate, *, round: int, client: str, weight: int, clip: bool
    ) -> bytes: ...

@final
class SharedKey:
    encryptor: Final[Encryptor]
    def __new__(cls, terms: Terms) -> SharedKey: ...
    def decrypt(self, total: _Source, on_failure: Callable[[], None] | None) -> Mean: ...
    def store(self, path: str | None) -> bytes: ...

@final
class Aggregator:
    clients: Final[list[str]]
    min_clients: Final[int | None]
    def __new__(cls, key_id: bytes | None, round: int | None) -> Aggregator: ...
    def add(self, update: _Source) -> None: ...
    def store(self, path: str | None, expand: bool) -> bytes: ...

@final
class Party:
    terms: Final[Terms]
    index: Final[int]
    def __new__(cls, terms: Terms, index: int) -> Party: ...
    def hello(self) -> bytes: ...
    def deal(self, hellos: Sequence[_Source]) -> bytes: ...
    def finish(self, deals: Sequence[_Source]) -> ThresholdKey: ...
    def store(self, path: str | None) -> bytes: ...

@final
class ThresholdKey:
    encryptor: Final[Encryptor]
    party: Final[int | None]
    fingerprint: Final[bytes]
    def public(self) -> ThresholdKey: ...
    def refresh(self, total: _Source) -> bytes: ...
    def share(self, total: _Source, parties: Sequence[int], ledger: str | None) -> bytes: ...
    def decrypt(self, total: _Source, shares: Sequence[_Source]) -> Mean: ...
    def store(self, path: str | None) -> bytes: ...

@final
class Specimens:
    def __len__(self) -> int: ...
    def residues(self, index: int) -> NDArray[np.uint64]: ...

@final
class Testbed:
    def __new__(cls, degree: int, primes: Sequence[int]) -> Testbed: ...
    def check_room(self, count: int) -> None: ...
    def encrypt_constants(self, residues: Sequence[int]) -> Specimens: ...
    def decrypt_constants(self, specimens: Specimens) -> list[list[int]]: ...
    def add_up(
        self, cache: Specimens, added: NDArray[np.uint32], subtracted: NDArray[np.uint32]
    ) -> Specimens: ...
    def encrypt_slots(self, values: _Floats, batch: int, scale: float) -> Specimens: ...
    def multiply(self, base: Specimens, values: _Floats, batch: int, scale: float) -> Specimens: ...
    def add_noise(self, specimens: Specimens, deviation: float) -> None: ...
    def decrypt_slots(self, specimens: Specimens, batch: int, scale: float) -> _Floats: ...

_StoredIntegers: TypeAlias = IntegerArray | IntegerClientKey | IntegerServerKey
_Rows: TypeAlias = Sequence[Sequence[Integer | bytes]]

@type_check_only
class _Dtype(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def bits(self) -> int: ...
    @property
    def moduli(self) -> Sequence[int]: ...

@type_check_only
class Computed(TypedDict):
    items: list[Integer]
    # The bootstraps in each round.
    rounds: list[int]

@type_check_only
class TfheNeeds(TypedDict):
    security: int
    message_bits: int
    additions: int
    failure: float

@type_check_only
class TfheFigures(TfheNeeds):
    lwe_dimension: int
    glwe_dimension: int
    degree: int
    bootstrap_base_bits: int
    bootstrap_levels: int
    switch_base_bits: int
    switch_levels: int
    lwe_noise: float
    glwe_noise: float
    output_variance: float
    total_variance: float
    key_bytes: int
    key_memory: int

@type_check_only
class TfheMeasurement(TypedDict):
    seconds: float
    batched_seconds: float
    output_variance: float
    total_variance: float
    samples: int
    failures: int

@final
class TfheCostModel:
    def __new__(cls, calibrated: bool) -> TfheCostModel: ...
    def seconds(self, parameters: TfheParameters) -> float: ...

@final
class TfheParameters:
    figures: Final[TfheFigures]
    def __new__(cls, needs: TfheNeeds, model: TfheCostModel) -> TfheParameters: ...
    @staticmethod
    def defaults() -> TfheNeeds: ...
    def measure(self, samples: int) -> TfheMeasurement: ...

@final
class Integer:
    dtype: Final[str]
    bounds: Final[tuple[bytes, bytes]]
    key_id: Final[bytes]

@final
class IntegerArray:
    items: Final[list[Integer]]
    axes: Final[list[int]]
    def __new__(cls, items: Sequence[Integer], axes: Sequence[int]) -> IntegerArray: ...
    def store(self, path: str | None) -> bytes: ...

@final
class IntegerClientKey:
    key_id: Final[bytes]
    parameters: Final[TfheParameters | None]
    def __new__(cls, parameters: TfheParameters, cleartext: bool) -> IntegerClientKey: ...
    def server_key(self) -> IntegerServerKey: ...
    def encrypt(self, values: Sequence[bytes], dtype: _Dtype) -> list[Integer]: ...
    def decrypt(self, items: Sequence[Integer]) -> list[bytes]: ...
    def store(self, path: str | None) -> bytes: ...

@final
class IntegerServerKey:
    key_id: Final[bytes]
    parameters: Final[TfheParameters | None]
    def apply(self, rows: _Rows, name: str, count: int) -> Computed: ...
    def convert(self, rows: _Rows, dtype: _Dtype) -> Computed: ...
    def lookup(self, rows: _Rows, first: int, table: Sequence[bytes]) -> Computed: ...
    def store(self, path: str | None) -> bytes: ...
