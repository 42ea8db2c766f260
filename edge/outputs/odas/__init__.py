"""ODAS's two streams of directions, for the programs that were written to read them."""

from hearwhere.edge.outputs.odas.streams import Potential, Tracked

__all__ = ["Potential", "Tracked"]
