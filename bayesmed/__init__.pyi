from . import datasets as datasets
from .api.comparison import Comparison as Comparison
from .api.comparison import compare as compare
from .api.comparison import plot_forest as plot_forest
from .api.diagnosis import Diagnosis as Diagnosis
from .api.fit import Fit as Fit
from .api.loading import load as load
from .api.maximum_likelihood import MaximumLikelihood as MaximumLikelihood
from .api.model import Model as Model
from .api.sweep import Sweep as Sweep
from .diagnostics.identification import Identification as Identification
from .errors import BayesmedError as BayesmedError
from .errors import DataError as DataError
from .errors import DiagnosticWarning as DiagnosticWarning
from .errors import FitError as FitError
from .errors import LimitError as LimitError
from .errors import SpecificationError as SpecificationError
from .errors import StorageError as StorageError
from .families.base import Family as Family
from .simulation.result import Simulation as Simulation
from .simulation.scenarios import SCENARIOS as SCENARIOS
from .simulation.simulate import simulate as simulate
from .simulation.study import Study as Study
from .simulation.study import simulation_study as simulation_study
from .specification.mechanisms.heckman import Heckman as Heckman
from .specification.mechanisms.pattern_mixture import PatternMixture as PatternMixture

__version__: str
