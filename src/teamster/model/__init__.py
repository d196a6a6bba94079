"""What callers see: events, requests, options, agents, capabilities and errors."""
