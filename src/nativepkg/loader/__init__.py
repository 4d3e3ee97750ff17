"""Facts and a target system to a load graph: who loads what."""
