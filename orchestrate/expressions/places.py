from orchestrate.expressions.parser import place_inside

__all__ = ["place_inside"]
