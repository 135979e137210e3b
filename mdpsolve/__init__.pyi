# What `__init__.py` imports on first use, for editors and type checkers.
from mdpsolve.formats.loading import convert as convert
from mdpsolve.formats.loading import load as load
from mdpsolve.model.criteria import Criterion as Criterion
from mdpsolve.model.model import Model as Model
from mdpsolve.model.policy import Policy as Policy
from mdpsolve.model.question import Objective as Objective
from mdpsolve.model.softening import softened as softened
from mdpsolve.model.solution import Interrupted as Interrupted
from mdpsolve.model.solution import NotConverged as NotConverged
from mdpsolve.model.solution import Solution as Solution
from mdpsolve.model.solution import Status as Status
from mdpsolve.solvers.learning.batch import Approximator as Approximator
from mdpsolve.solvers.learning.replay import learn_from_log as learn_from_log
from mdpsolve.solvers.pomdp.solution import BeliefSolution as BeliefSolution
from mdpsolve.studies.batch import batch as batch
from mdpsolve.studies.belief import belief as belief
from mdpsolve.studies.check import check as check
from mdpsolve.studies.compare import compare as compare
from mdpsolve.studies.evaluate import evaluate as evaluate
from mdpsolve.studies.fit import fit as fit
from mdpsolve.studies.learn import Diverged as Diverged
from mdpsolve.studies.learn import learn as learn
from mdpsolve.studies.plan import plan as plan
from mdpsolve.studies.simulate import simulate as simulate
from mdpsolve.studies.solve import solve as solve
from mdpsolve.studies.sweep import sweep as sweep
from mdpsolve.support.errors import InputError as InputError
from mdpsolve.support.errors import Unfinished as Unfinished

__version__: str
