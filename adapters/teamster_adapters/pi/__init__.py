"""pi, over `pi --mode rpc` and the extension in this folder."""
