"""A user's rig and room, for the tests of the commands that train for one."""

from physics import LINE, SQUARE, save_rig

from hearwhere.train.cli.main import edge_train

# A line and a flat board on their own devices, with a spare channel, about an origin in the room.
TABLES = {
    "array": [
        {**LINE, "name": "wall", "device": "a", "channels": [1, 2, 3, 4], "position": [-1.5, 0, 1]},
        {**SQUARE, "name": "table", "device": "b", "position": [1.0, 1.0, 0.8]},
    ]
}
ROOM = ("--room", 4, 3.5, 2.5, "--origin", 2, 1.5, 0, "--rt60", 0.15, 0.2)


def write_rig(folder):
    return save_rig(folder, TABLES)


def arguments(method, rig, speech, work, *more):
    words = (method, rig, *ROOM, "--speech", speech, "--work", work, "--preset", "tiny", *more)
    return [*map(str, words), "--device", "cpu"]


def train(*words):
    """In this process, which saves importing torch again."""
    edge_train(arguments(*words), standalone_mode=False)
