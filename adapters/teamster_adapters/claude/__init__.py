"""Claude Code's stream-json wire. Its quirks were seen on 2.1.358."""
