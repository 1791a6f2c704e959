"""What the kernels are given."""

from typing import NamedTuple

from numpy import ndarray

# How an outcome's working likelihood is made
GAUSSIAN, POLYA_GAMMA, TUNED = range(3)

ROW_TILE = 1024  # rows that stay in cache through several passes
LANES = 8  # numbers in the widest vector instruction
SUBJECT_TILE = 256  # subjects whose whitened columns fit in the fastest cache together


class Data(NamedTuple):
    """Observations, stacked by outcome. ``*_start[k]`` is where outcome k's part begins."""

    kind: ndarray
    likelihood: ndarray  # the address of each family's kernel
    rescalable: ndarray
    row_start: ndarray
    coefficient_start: ndarray
    effect_start: ndarray
    shape_start: ndarray
    effect_outcome: ndarray
    effect_column: ndarray  # the design column that each random effect multiplies
    subject: ndarray
    y: ndarray  # these two as the family encodes them
    side: ndarray
    design: ndarray  # (column, row)


class Prior(NamedTuple):
    mean: ndarray  # with classes, a random term's prior is that of each class's mean
    precision: ndarray
    shape_mean: ndarray
    shape_precision: ndarray
    effect_rate: ndarray
    residual_rate: ndarray
    effect_df: float
    residual_df: float
    shape: float


class State(NamedTuple):
    coefficients: ndarray
    effects: ndarray  # (effect, subject), with mean zero over all classes
    # From the mean of the class in hand, and 0 for other subjects. With one class, the same array.
    deviations: ndarray
    mask: ndarray  # 1 for the subjects of the class in hand, else 0
    precision: ndarray  # (class, effect, effect)
    noise_precision: ndarray  # per outcome; 1 unless Gaussian
    shape: ndarray  # the families' own parameters
    shape_root: ndarray  # a root of the covariance of their proposals
    offset: ndarray
    eta: ndarray
    weight: ndarray
    pull: ndarray
    mean_eta: ndarray  # where they were tuned
    excess: ndarray  # (outcome + 1, subject): the last row is the event's
    # Weighted cross-products. The last column holds those with the working response.
    xwx: ndarray  # (coefficient, column + 1)
    zwx: ndarray  # (effect, column + 1, subject)
    squares: ndarray  # per Gaussian outcome, the sum of its squared responses
    own_pull: ndarray  # (effect, subject): zwx's last column, less the fixed part
    other_pull: ndarray  # (effect, subject): from the class's mean and the event
    cholesky: ndarray  # (effect, effect, subject), with reciprocals on the diagonal
    white: ndarray  # (effect, subject): the effects, standardised by their working posterior
    # Scratch
    proposal: ndarray  # (effect, subject)
    proposed_excess: ndarray
    by_row: ndarray  # (3, row)
    waiting: ndarray  # a tile's rows that still need a weight
    by_tile: ndarray  # (2, row of a tile)
    whitened: ndarray  # (effect, 1 + coefficient, subject of a tile): zwx solved against cholesky
    by_subject: ndarray  # (5, subject)
    matrices: ndarray  # (2, size, size)
    vectors: ndarray  # (4, size)


class Mixture(NamedTuple):
    member: ndarray  # each subject's class
    weights: ndarray
    means: ndarray  # (class, effect), about the coefficients
    # Scratch
    before: ndarray  # like member
    by_class: ndarray


class Event(NamedTuple):
    """A log hazard at a few times per subject: the end of follow-up, then quadrature nodes."""

    happened: ndarray  # (node, subject)
    exposure: ndarray  # (node, subject)
    design: ndarray  # (column, node, subject)
    # A link is a linear function of one outcome's coefficients and effects.
    link_outcome: ndarray
    link_design: ndarray  # (link, column, node, subject)
    link_offset: ndarray  # (link, node, subject)
    prior_mean: ndarray
    prior_precision: ndarray
    hazard: ndarray  # coefficients of the design, then of the links
    root: ndarray  # the Cholesky factor of their usual curvature
    # The working log-likelihood is linear.
    tilt: ndarray  # (effect, subject)
    coefficient_tilt: ndarray
    # log hazard = base + load . effects, under the coefficients ``seen``
    seen: ndarray
    base: ndarray  # (node, subject)
    load: ndarray  # (effect, node, subject)
    # Scratch
    links: ndarray  # (link, node, subject)
    log_hazard: ndarray  # per subject, at one node
