from orchestrate.data.streams import open_private
from orchestrate.data.tables.writing import inert

__all__ = ["inert", "open_private"]
