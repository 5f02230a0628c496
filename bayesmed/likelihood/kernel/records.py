"""The records that describe a plan to the kernel.

The unknown values of a row form a tree, with one *axis* at each depth. The *states* of an axis
are all combinations of values from the root down to it; the last axis varies fastest. Rows are
processed in *blocks*. A *lane* is one (state, row) pair, and a *lane vector* is a row-major array
of shape (states, rows of the block). A buffer holds one lane vector unless its comment says
otherwise. ``grad_x`` is a derivative with respect to ``x``.
"""

from enum import IntEnum

from bayesmed._jit.memory import NULL, Floats, Integers, Pointer
from bayesmed._jit.records import Record
from bayesmed.data.support import LinkKind
from bayesmed.formula.factors import Operation


class AxisKind(IntEnum):
    """The source of an axis's values."""

    ROOT = 0  # the single state in which nothing is unknown
    SUM = 1  # every value of a discrete variable
    INTEGRATE = 2  # quadrature nodes
    LATENT = 3  # a latent value, read from θ
    MEAN = 4  # the conditional mean, if all descendants are linear in it
    PROBABILITIES = 5  # the probability of every level, if there is no descendant


class Task(IntEnum):
    """What to compute from the states' weights."""

    LOG_DENSITY = 0
    GRADIENT = 1
    EXPECTATION = 2
    DRAW = 3


class Buffer(int):
    """A part of ``Block.scratch``, which each call allocates. ``get_buffer`` returns a pointer."""


NO_BUFFER = Buffer(0)


class FactorRecord(Record):
    """A ``formula.design.Factor`` of the axis at ``depth``."""

    depth: int
    operation: Operation
    table: Floats
    a: float
    b: float


class LinkRecord(Record):
    """A ``data.support.Link``."""

    kind: LinkKind
    origin: float
    width: float
    shift: float
    factor: float


class CoefficientRecord(Record):
    """A parameter, and the column of known values that it multiplies."""

    column: Floats
    index: int  # in θ
    is_grouped: bool  # if True, a row uses θ[index + its group]
    multiplier_index: int  # of a second parameter in the product; 0 if there is none


class TermRecord(Record):
    """The coefficients of one predictor that share the same unknown factors."""

    eta_index: int  # the lane vector of the submodel's `eta` to which the term adds
    grad_index: int  # the corresponding lane vector of its `grad`
    coefficients: Pointer[CoefficientRecord]
    coefficient_count: int
    simple_count: int  # the leading coefficients, which have neither groups nor a multiplier
    factors: Pointer[FactorRecord]
    factor_count: int
    slope: Buffer  # (rows,): the sum of coefficients times columns
    product: Buffer  # of the factors


class SubmodelRecord(Record):
    """The density of one variable given its parents."""

    # Addresses of the family's routines.
    log_density: int
    surrogate_density: int
    normal_score: int = 0
    link: Pointer[LinkRecord]  # if not null, the density is on the latent scale
    terms: Pointer[TermRecord]
    term_count: int
    predictor_count: int
    aux_indices: Integers  # in θ
    aux_count: int
    row_aux_count: int  # the leading auxiliary parameters, which may vary by row
    modifier_count: int  # the leading auxiliary parameters, which have predictors
    column: Floats = NULL  # the variable's values, if they are known
    depth: int  # otherwise, the depth of its axis
    value: Buffer
    eta: Buffer  # lane vectors: the predictors, the auxiliary parameters, FAMILY_VECTOR_COUNT
    grad: Buffer  # lane vectors: the value, the auxiliary parameters, the predictors
    # If a known value can represent an interval: the limits on the latent scale.
    lower_column: Floats = NULL
    upper_column: Floats = NULL
    lower: Buffer = NO_BUFFER
    upper: Buffer = NO_BUFFER
    lower_score: Buffer = NO_BUFFER  # lane vectors: the normal score, then its `grad`
    upper_score: Buffer = NO_BUFFER


FAMILY_VECTOR_COUNT = 4  # temporary storage for a family's kernels; see families.base.Kernels


class IntegrationAxis(Record):
    """One unknown value, and the submodels whose inputs are all known at its depth.

    The first submodel is the *generator*, which is the distribution of the axis's variable. Its
    children follow, and response models come last.
    """

    kind: AxisKind
    depth: int
    size: int  # the number of values
    state_count: int
    parent_state_count: int
    submodels: Pointer[SubmodelRecord]
    submodel_count: int
    first_evaluated: int = 0  # 1 if the generator's density is implied by the values and weights
    points: Floats = NULL  # `size` values or standard normal nodes, then PROBE_POINTS
    log_weights: Floats = NULL  # of `points`
    link: Pointer[LinkRecord] = NULL
    transform: int = 0  # the address of the generator's quantile, mean or probabilities routine
    theta_index: int = 0  # of the first row's latent value
    output_offset: int = 0  # of the first row's drawn value; negative if it is not drawn
    level_count: int = 0  # of a variable whose probabilities are computed
    value: Buffer  # for probabilities, a lane vector for each level
    weight: Buffer  # on the log scale until `normalize_weights`
    adjoint: Buffer = NO_BUFFER  # the derivative with respect to a continuous value
    # Quasi-Monte Carlo; see `discretization.tabulate_samples`.
    samples: Floats = NULL
    sample_count: int = 0
    sample_column_count: int = 0  # a power of 2
    # Quadrature.
    atoms: Floats = NULL  # the point masses, which are the first values
    atom_count: int = 0
    centering_count: int = 0  # the leading submodels, which determine the rule's center and scale
    max_centering_steps: int = 0
    has_surrogate: bool = False  # whether any of those submodels has a surrogate density
    generator_eta: Buffer = NO_BUFFER  # a copy of its `eta`, over the parent states
    quantile_grad: Buffer = NO_BUFFER  # lane vectors: the node, then the auxiliary parameters
    # Censoring. Scores and tail probabilities are over the parent states.
    thresholds: Floats = NULL  # lower and upper, on the latent scale
    lower_score: Buffer = NO_BUFFER  # lane vectors: a threshold's normal score, then its `grad`
    upper_score: Buffer = NO_BUFFER
    tail_probabilities: Buffer = NO_BUFFER  # lane vectors: Φ(z), Φ(−z) for the lower, then upper
    grad_lower: Buffer = NO_BUFFER  # of each truncated node, with respect to the lower score
    grad_upper: Buffer = NO_BUFFER


PROBE_POINTS = (-1.0, 0.0, 1.0)


class PatternRecord(Record):
    """Rows with the same missing variables."""

    row_count: int
    block_size: int
    output_indices: Integers
    groups: Integers
    axes: Pointer[IntegrationAxis]  # by depth; the first is the root
    axis_count: int
    targets: Pointer[FactorRecord]
    workspace: Buffer  # WORKSPACE_BUFFER_COUNT buffers, which `Block` names
    workspace_stride: int


class ProgramRecord(Record):
    """The root of the records."""

    patterns: Pointer[PatternRecord]
    pattern_count: int
    scratch_size: int
    theta_size: int
    row_count: int
    output_count: int


class Block(Record):
    """The mutable state of a call: the current rows, the current draw and the workspace."""

    scratch: Floats
    axes: Pointer[IntegrationAxis]
    last_depth: int
    start: int  # the index of the first row in the pattern
    row_count: int
    groups: Integers  # (rows,)
    output_indices: Integers  # (rows,)
    theta: Floats
    gradient: Floats
    needs_grad: bool
    uniforms: Floats  # null unless the task is DRAW
    # The workspace. Any helper may overwrite the two temporary buffers.
    temporary: Floats
    second_temporary: Floats
    center: Floats  # of a quadrature rule, on the scale of normal scores
    scale: Floats
    log_scale: Floats
    saved_scale: Floats
    node_log_density: Floats
    probe_log_density: Floats
    row_log_density: Floats  # (rows,)
    normalizer: Floats  # (rows,): the reciprocal of the sum of the last axis's weights


WORKSPACE_BUFFER_COUNT = 10
