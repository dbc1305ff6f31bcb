"""How often a model of the task `requests` warns of a request that none of its calls can serve.

Also how often it warns of a test request, which is always one that it could serve.
"""

import sys

import torch

from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.tasks import requests

OTHER_SUBJECTS = (
    "Play some jazz.",
    "How tall is Mount Kenya?",
    "Order two pizzas.",
    "Who wrote Middlemarch?",
    "Book a table for 4 at Luigi's.",
    "Translate this into Dutch.",
    "What is 17 times 23?",
    "Add milk to my shopping list.",
    "Open Spotify.",
    "Is the bakery still open?",
    "Read my latest email.",
    "Navigate to Lisbon.",
    "I feel tired today.",
    "Delete all my photos!",
    "When does the next train leave?",
    "Thanks, goodbye.",
    "Hello",
    "42",
    "Wie spät ist es?",
    "明日の予定は？",
)
FAMILIAR_OPENINGS = (
    "Tell me a joke.",
    "Set the oven to 180 degrees.",
    "Turn up the volume.",
    "Call me a taxi.",
    "Check my bank balance.",
    "Send a postcard to Ngozi.",
    "Start the dishwasher.",
    "Switch to Channel 4.",
    "Give me a recipe for soup.",
    "Count the words in this letter.",
    "Pay attention.",
    "Phone battery level?",
    "See what's on TV.",
    "Please lock the garage.",
    "Wake the printer.",
    "Turn on the Xbox.",
    "Set a reminder for Monday.",
    "Check the traffic in Lisbon.",
    "Call Ngozi and order a pizza.",
    "Tell me the score for Arsenal.",
)
# No word but a name or a number is new, so only the order of the words can give them away.
KNOWN_WORDS = (
    "What's in the kitchen?",
    "Check the garage.",
    "Count the lights.",
    "Turn off the phone.",
    "Give me a ring for 200 euros.",
    "Send the forecast to Ngozi.",
    "See Hamlet at 8:15.",
    "Turn on Netflix.",
    "Start Minecraft.",
    "Call off the alarm.",
    "Check the timer.",
    "Tell Ngozi to wake me.",
    "What's on in Lisbon?",
    "Switch the phone off.",
    "Count to 10.",
    "Send me to Lisbon.",
    "Check in at Heathrow.",
    "Turn down the ring.",
    "Pay for the lights.",
    "Set the office to 21.",
)
OFF_TOPIC = {
    "Off topic: another subject": OTHER_SUBJECTS,
    "Off topic: opens like a training request": FAMILIAR_OPENINGS,
    "Off topic: only known words, names and numbers": KNOWN_WORDS,
}


def warning_rows(predictor: Predictor) -> list[list[str]]:
    groups = {kind: list(predictor.stream(commands)) for kind, commands in OFF_TOPIC.items()}
    test = requests.load()["test"]
    right, wrong = (groups.setdefault(f"Test set: answered {x}", []) for x in ("right", "wrong"))
    for row, found in zip(test, predictor.stream([" ".join(r.source) for r in test]), strict=True):
        (right if found.text == " ".join(row.target) else wrong).append(found)
    rows = [["Requests", "With a warning"]]
    for kind, group in groups.items():
        rows.append([kind, f"{sum(bool(found.warnings) for found in group)} of {len(group)}"])
    return rows


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/off_topic.py", __doc__)
    parser.add_argument("model", help="a `tree` or `pointer` model trained with --task requests")
    model = parser.parse(argv).model
    torch.set_num_threads(1)
    print(format_table(warning_rows(Predictor(*load_checkpoint(model)))))
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
