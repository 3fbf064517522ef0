"""SOAP envelopes and WSDLs."""
