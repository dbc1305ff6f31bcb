"""Generated requests to an assistant and their function calls, as people would write them."""

import random
from pathlib import Path

from ..data.examples import Example, Splits
from .task import Task

# Each call, with the ways to ask for it.
CALLS = {
    "timer(minutes={minutes})": (
        "set a timer for {minutes} minutes",
        "start a {minutes} minute timer",
        "count down {minutes} minutes",
    ),
    "call(name={name})": ("call {name}", "phone {name}", "give {name} a ring"),
    "alarm(time={time})": ("wake me at {time}", "set an alarm for {time}"),
    "weather(city={city})": (
        "check the weather in {city}",
        "tell me the forecast for {city}",
        "see what's in the sky over {city}",
    ),
    "pay(name={name}, amount={amount})": (
        "pay {name} {amount} euros",
        "send {amount} euros to {name}",
    ),
    "lights(room={room}, state={state})": (
        "turn {state} the lights in the {room}",
        "switch the {room} lights {state}",
    ),
}
JOINS = (", then ", " and ", ", and then ")
ROOMS = ("kitchen", "bedroom", "hall", "garage", "office")
# Every third name, city and number is kept for the test split.
FIRST_NAMES = (
    "Priya Omar Lena Mateo Aiko Noah Zoë Kwame Ingrid Tariq Sofia Jean-Luc Mei Ravi Elif Hugo "
    "Nadia Sven Amara Diego Yuki Farid Greta Björn Imani Pavel Rosa Chen Leila Anders Olga Kofi "
    "Marta Idris Freya Bruno Sana Viktor Carmen Emeka Hana Luca Dalia Oscar Wei"
)
LAST_NAMES = (
    "Patel Okafor O'Neil Silva Tanaka Novak Haddad Larsen Moreau Kim Rossi Mensah Ivanov Garcia "
    "Schmidt D'Souza Nguyen Kowalski Ahmed Berg Costa Yilmaz Murphy Sato"
)
CITIES = (
    "Paris,Lagos,Oslo,New York,Lima,Buenos Aires,Cairo,Tokyo,Delhi,Cape Town,Seoul,São Paulo,"
    "Berlin,Hong Kong,Quito,Nairobi,San Diego,Zürich,Madrid,Kuala Lumpur,Salt Lake City,Hanoi,"
    "Dublin,Tel Aviv,Accra,Ho Chi Minh City,Perth,Addis Ababa,Vienna,Las Vegas"
)
VALUES = {
    "first": FIRST_NAMES.split(),
    "last": LAST_NAMES.split(),
    "city": CITIES.split(","),
    "minutes": [str(minutes) for minutes in range(2, 121)],
    "time": [f"{hour}:{minute:02}" for hour in range(5, 12) for minute in range(0, 60, 5)],
    "amount": [f"{euros}{cents}" for cents in ("", ".50") for euros in range(2, 122)],
}
ROWS = {"train": 400, "validation": 100, "test": 200}


def draw(rng: random.Random, clauses: int, is_new: bool) -> Example:
    """A request of that many clauses, with the names and numbers of training or with new ones."""
    pools = {
        kind: [value for index, value in enumerate(values) if (index % 3 == 2) == is_new]
        for kind, values in VALUES.items()
    }
    request, calls = rng.choice(("", "", "please ")), []
    for clause in range(clauses):
        slots = {kind: rng.choice(values) for kind, values in pools.items()}
        slots |= {"room": rng.choice(ROOMS), "state": rng.choice(("on", "off"))}
        slots["name"] = rng.choice(("{first}", "{first} {last}")).format(**slots)
        call = rng.choice(list(CALLS))
        joint, phrase = rng.choice(JOINS), rng.choice(CALLS[call]).format(**slots)
        request += joint + phrase if clause else phrase
        calls.append(call.format(**slots))
    request = request[0].upper() + request[1:] + rng.choice((".", ".", ".", "!", ""))
    return Example(request.split(), "; ".join(calls).split(), case=f"{clauses}_clauses")


def load(data_dir: Path | None = None) -> Splits:
    """Training rows have one or two clauses. Held-out ones have up to four, and only new values."""
    rng, seen = random.Random(0), set()
    splits: Splits = {split: [] for split in ROWS}
    for split, rows in splits.items():
        while len(rows) < ROWS[split]:
            is_new = split != "train"
            row = draw(rng, rng.randint(1, 4 if is_new else 2), is_new)
            if row.pair not in seen:
                seen.add(row.pair)
                rows.append(row)
    return splits


TASK = Task(load, is_plain_text=True)
