"""Names for the kinds of argument that many functions take."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Tensor = TensorVariable
"""A symbolic array of PyTensor, such as a PyMC variable or the result of `.dist`."""

type Array = np.ndarray | TensorVariable
"""Numbers while a model is planned, and the tensor that holds them once it is built."""

type Frame = pd.DataFrame | Mapping[Hashable, ArrayLike]
"""A table of data. Polars frames and astropy tables serve too."""

type Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

type Duration = float | timedelta | np.timedelta64
