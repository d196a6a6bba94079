"""The seam that an adapter implements, line framing and JSON-RPC."""
