"""The paper's 16 scenarios, and the hand-written form that each is timed against."""

CHAINS, DRAWS = 4, 1000
TUNE = 400  # nutpie's default

_FAMILIES = {
    "A": ("bernoulli", "bernoulli"),
    "B": ("bernoulli", "gaussian"),
    "C": ("gaussian", "gaussian"),
    "D": ("gaussian", "bernoulli"),
}
_ASSUMPTIONS = {"I": "A1", "II": "A2", "III": "A3", "IV": "A4"}
SCENARIOS = [f"{letter}.{numeral}" for letter in _FAMILIES for numeral in _ASSUMPTIONS]

# The fewest nodes that leave about 1e-4 of error in the worst row. The rest need no quadrature.
NODE_COUNTS = {"B.III": 6, "C.I": 4, "C.II": 6, "C.III": 10, "C.IV": 8}
NODE_COUNTS |= {"D.I": 15, "D.II": 15, "D.III": 15, "D.IV": 15}

# Where sampling the missing values is faster than marginalising them; `forms` measures it.
_LATENT_SCENARIOS = {"C.I", "C.II", "C.III", "C.IV", "D.I", "D.II", "D.IV"}


def get_families(scenario: str) -> tuple[str, str]:
    return _FAMILIES[scenario.partition(".")[0]]


def get_assumption(scenario: str) -> str:
    return _ASSUMPTIONS[scenario.partition(".")[2]]


def get_faster_form(scenario: str) -> str:
    return "latent" if scenario in _LATENT_SCENARIOS else "marginalized"


def has_binary_latents(scenario: str) -> bool:
    mediator, outcome = get_families(scenario)
    return mediator == "bernoulli" or (outcome == "bernoulli" and get_assumption(scenario) == "A3")


def make_response_formulas(
    name: str, t: str = "t", m: str = "m", y: str = "y", x: str = "x"
) -> dict:
    """Assumption ``name`` as in the paper and ``models/``, with one slope for both arms."""
    parents = {m: m, y: {"A1": None, "A2": f"observed({m})", "A3": y, "A4": m}[name]}
    return {variable: f"{parent} + {t} + {x}" for variable, parent in parents.items() if parent}
