"""ODAS's streams, for the programs that were written to read them. Its audio is in `audio`."""

from hearwhere.edge.outputs.odas.streams import Potential, Tracked

__all__ = ["Potential", "Tracked"]
