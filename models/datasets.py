"""Public data sets for examples, from R's packages `datasets`, `survival`, `MASS`, `AER` and `wooldridge`."""

from importlib.resources import files

import pandas as pd

CREDITS = {
    "bladder2": "Recurrences of bladder cancer: Wei, Lin and Weissfeld (1989)",
    "diabetic": "Laser treatment of one eye of each patient: Huster, Brookmeyer and Self (1989)",
    "faithful": "Old Faithful eruptions: Azzalini and Bowman (1990); Härdle (1991)",
    "flchain": "Serum free light chain study: Dispenzieri et al. (2012)",
    "galaxies": "Velocities of 82 galaxies: Postman et al. (1986); Roeder (1990)",
    "gbsg": "German Breast Cancer Study Group trial: Schumacher et al. (1994), via Royston and Altman (2013)",
    "guns": "Crime in US states, by year: Ayres and Donohue (2003)",
    "heart": "Stanford heart transplant study: Crowley and Hu (1977)",
    "k401k": "Assets and pension eligibility: Abadie (2003), via Wooldridge",
    "lung": "NCCTG lung cancer study: Loprinzi et al. (1994)",
    "nottem": "Monthly temperature in Nottingham, 1920–39: Anderson (1976)",
    "rotterdam": "Rotterdam tumour bank, with inverse propensity weights added: Royston and Altman (2013)",
    "veteran": "Veterans' Administration lung cancer trial: Kalbfleisch and Prentice (1980)",
    "veteran_split": "The veteran trial, split at 90 and 180 days: Kalbfleisch and Prentice (1980)",
    "whiteside": "Gas use before and after insulation: Whiteside, in Hand et al. (1993)",
}


def dataset(name: str) -> pd.DataFrame:
    """A bundled public data set. Its `attrs["credit"]` names the source.

    Args:
        name: One of bladder2, diabetic, faithful, flchain, galaxies, gbsg, guns, heart, k401k, lung, nottem,
            rotterdam, veteran, veteran_split and whiteside.
    """
    if name not in CREDITS:
        raise ValueError(f"There is no data set {name!r}. Choose from: {', '.join(CREDITS)}.")
    with (files("bvmzoo.models") / "_data" / f"{name}.csv").open("rb") as file:
        frame = pd.read_csv(file)
    frame.attrs["credit"] = CREDITS[name]
    return frame
