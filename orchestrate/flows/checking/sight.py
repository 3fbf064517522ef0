from orchestrate.flows.checking.visible import Visible as Sight
from orchestrate.flows.checking.visible import nearest

__all__ = ["Sight", "nearest"]
