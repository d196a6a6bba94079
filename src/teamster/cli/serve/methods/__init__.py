"""Every method of the protocol. A docstring here is the method's description in the schema."""

from teamster.cli.serve.methods import control, runtime, session, store

METHODS = {name: method for part in (runtime, session, store, control) for name, method in part.methods.items()}
