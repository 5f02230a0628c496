"""The full name of each effect."""

EFFECT_NAMES = {
    "nie": "natural indirect effect",
    "nde": "natural direct effect",
    "ate": "total effect",
    "pie": "pure indirect effect",
    "tde": "total direct effect",
    "iie": "interventional indirect effect",
    "ide": "interventional direct effect",
    "oie": "organic indirect effect",
    "ode": "organic direct effect",
    "cde": "controlled direct effect",
}
