"""The HTTP servers that an agent calls: the relay to its `provider`, and the server of the host's tools."""
