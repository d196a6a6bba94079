"""What an adapter is written against: `Adapter` and `Link`, signals, line framing and JSON-RPC."""
