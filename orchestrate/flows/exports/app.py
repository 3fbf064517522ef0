from orchestrate.flows.exports.exported import App

__all__ = ["App"]
