from .coefficients import Coefficients as Coefficients
from .coefficients import TruncatedSeries as TruncatedSeries
from .mixture import Mixture as Mixture
from .mixture import Prior as Prior
from .mixture import Process as Process
from .mixture import from_dict as from_dict
from .rl import RLProcess as RLProcess
from .series import SeriesProcess as SeriesProcess
