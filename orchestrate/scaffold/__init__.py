"""Getting started: what a data file holds, and a first flow that loads it through a WSDL's operation."""
